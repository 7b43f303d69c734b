//===- Source.cpp - An input program, parsed and imported -----------------===//

#include "gpufuse/Import/Source.h"
#include "Configurator.h"
#include "FunctionSignature.h"
#include "SourceState.h"
#include "gpufuse/Fusion/Fusion.h"
#include "gpufuse/Import/Import.h"
#include "gpufuse/Support/Status.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace gpufuse;
using namespace mlir;

namespace {
/// Lends shared text to the parser. The parser drops the buffer, and so this
/// share of the text, once it has decoded the weights in it.
class SharedTextBuffer final : public llvm::MemoryBuffer {
public:
  SharedTextBuffer(SharedBytes bytes, std::string name)
      : text(std::move(bytes)), name(std::move(name)) {
    init(text.data(), text.data() + text.size(),
         /*RequiresNullTerminator=*/true);
  }

  StringRef getBufferIdentifier() const override { return name; }
  BufferKind getBufferKind() const override { return MemoryBuffer_Malloc; }

private:
  SharedBytes text;
  std::string name;
};
} // namespace

OwnedFunction OwnedFunction::clone() const {
  OwningOpRef<ModuleOp> copy = module.get().clone();
  auto twin =
      copy->lookupSymbol<func::FuncOp>(func::FuncOp(function).getSymNameAttr());
  return {std::move(copy), twin};
}

Source::State::State() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerInputDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<GpufuseDialect>();
  context.printOpOnDiagnostic(false);
}

FailureOr<func::FuncOp> Source::State::getUnfused() {
  if (!unfused.module) {
    OwnedFunction copy = imported.clone();
    if (failed(fuse(copy.function, {.goal = FusionGoal::None})))
      return failure();
    unfused = std::move(copy);
  }
  return unfused.function;
}

absl::StatusOr<std::vector<Bucket>>
Source::State::findBuckets(const CompileOptions &options) {
  Session session(*this, options);
  FailureOr<std::vector<Bucket>> buckets =
      getBuckets(imported.function, options.dims, [&] { return getUnfused(); });
  if (failed(buckets))
    return session.getError();
  return std::move(*buckets);
}

static LogicalResult load(Source::State &state,
                          std::unique_ptr<llvm::MemoryBuffer> buffer,
                          StringRef entryName) {
  if (!buffer)
    return failure();
  state.inputBytes = buffer->getBufferSize();
  state.input.module =
      parseSource(std::move(buffer), state.sources, state.context);
  if (!state.input.module)
    return failure();
  FailureOr<func::FuncOp> entry = selectEntry(*state.input.module, entryName);
  if (failed(entry))
    return failure();
  state.input.function = *entry;
  state.imported = state.input.clone();
  if (failed(importModule(*state.imported.module)))
    return failure();
  return annotateShapes(state.imported.function);
}

/// `read` runs in the session, so that it can report errors in the context.
static absl::StatusOr<std::shared_ptr<Source::State>> loadState(
    const CompileOptions &options,
    function_ref<std::unique_ptr<llvm::MemoryBuffer>(MLIRContext &)> read) {
  auto state = std::make_shared<Source::State>();
  Session session(*state, options);
  if (failed(load(*state, read(state->context), options.entry)))
    return session.getError();
  return state;
}

absl::StatusOr<Source> Source::fromFile(const std::string &path,
                                        const CompileOptions &options) {
  auto read = [&](MLIRContext &context) { return readSource(path, context); };
  GPUFUSE_ASSIGN_OR_RETURN(auto state, loadState(options, read));
  return Source(state);
}

absl::StatusOr<Source> Source::fromText(std::string_view text,
                                        const std::string &name,
                                        const CompileOptions &options) {
  auto copy = [&](MLIRContext &) {
    return llvm::MemoryBuffer::getMemBufferCopy(text, name);
  };
  GPUFUSE_ASSIGN_OR_RETURN(auto state, loadState(options, copy));
  return Source(state);
}

absl::StatusOr<Source>
Source::fromTerminatedText(SharedBytes text, const std::string &name,
                           const CompileOptions &options) {
  // Resources in bytecode are used where they lie, so it needs an aligned copy.
  if (isBytecode(llvm::MemoryBufferRef(text, name)))
    return fromText(text, name, options);
  auto lend = [&](MLIRContext &) {
    return std::make_unique<SharedTextBuffer>(std::move(text), name);
  };
  GPUFUSE_ASSIGN_OR_RETURN(auto state, loadState(options, lend));
  return Source(state);
}

std::string Source::getName() const {
  return state->imported.function.getName().str();
}

absl::StatusOr<Signature> Source::getSignature() const {
  CompileOptions quiet;
  Session session(*state, quiet);
  func::FuncOp function = state->imported.function;
  if (failed(checkRunnable(function)))
    return session.getError();
  Signature signature = getSignatureOf(function);
  for (const TensorSpec &spec :
       llvm::concat<TensorSpec>(signature.arguments, signature.results)) {
    if (spec.shape.size() <= kMaxRank)
      continue;
    function.emitError() << "an argument or result has " << spec.shape.size()
                         << " dimensions, over the limit of " << kMaxRank;
    return session.getError();
  }
  return signature;
}

std::vector<const Gpu *>
Source::getTargets(const CompileOptions &options) const {
  const Gpu *planned = getPlannedGpu(state->imported.function);
  return planned && options.gpus.empty() ? std::vector{planned}
                                         : options.getTargets();
}

absl::StatusOr<std::vector<std::vector<int64_t>>>
Source::getTypicalSymbols(const CompileOptions &options) const {
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<Bucket> buckets,
                           state->findBuckets(options));
  std::vector<std::vector<int64_t>> symbols;
  for (Bucket &bucket : buckets)
    symbols.push_back(std::move(bucket.typicalSymbols));
  return symbols;
}
