//===- ClassifyText.cpp - Which parser a text needs, if any ---------------===//

#include "Limits.h"
#include "Text.h"
#include "TextScanner.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace gpufuse {
namespace {

Location locate(StringRef token, llvm::MemoryBufferRef text,
                MLIRContext &context) {
  StringRef before(text.getBufferStart(),
                   token.begin() - text.getBufferStart());
  size_t lineStart = before.rfind('\n') + 1;
  return FileLineColLoc::get(&context, text.getBufferIdentifier(),
                             before.count('\n') + 1,
                             before.size() - lineStart + 1);
}

/// The first token at which the parser would recurse too deeply. It recurses
/// for each bracket, and for each operator of an affine expression.
std::optional<StringRef> findDeepNesting(StringRef text) {
  TextScanner scanner(text);
  SmallVector<int> enclosing;
  int depth = 0;
  for (StringRef token; !(token = scanner.next()).empty();) {
    int change = TextScanner::getDepthChange(token);
    // Integer sets compare with >= and <=.
    if ((token == "<" || token == ">") && scanner.peek() == "=")
      continue;
    if (change > 0)
      enclosing.push_back(depth++);
    else if (change < 0 && !enclosing.empty())
      depth = enclosing.pop_back_val();
    else if (llvm::is_contained({"+", "-", "*", "mod", "floordiv", "ceildiv"},
                                token))
      ++depth;
    else if (token == "," || token == ":" || token == "=")
      depth = enclosing.empty() ? 0 : enclosing.back() + 1;
    if (depth > kMaxSyntaxDepth)
      return token;
  }
  return std::nullopt;
}

/// How a TOSA op is spelled in a way that version 1.0 removed, if it is.
/// `scanner` is just past its name.
std::optional<std::string> findOldTosaSpelling(StringRef name,
                                               TextScanner scanner) {
  StringRef oldAttribute =
      llvm::StringSwitch<StringRef>(name)
          .Cases({"tosa.const", "tosa.const_shape"}, "value")
          .Case("tosa.reshape", "new_shape")
          .Case("tosa.slice", "start")
          .Case("tosa.tile", "multiples")
          .Case("tosa.clamp", "max_fp")
          .Case("tosa.mul", "shift")
          .Default("");
  int numOperands = 0, depth = 0;
  for (StringRef token; !(token = scanner.next()).empty();) {
    if (token == ":" && depth <= 0)
      break;
    depth += TextScanner::getDepthChange(token);
    numOperands += token.starts_with("%");
    if (token == oldAttribute)
      return ("has the attribute '" + token + "'").str();
  }
  int oldNumOperands =
      llvm::StringSwitch<int>(name)
          .Cases({"tosa.negate", "tosa.avg_pool2d"}, 1)
          .Cases({"tosa.matmul", "tosa.mul", "tosa.transpose"}, 2)
          .Cases({"tosa.conv2d", "tosa.fully_connected"}, 3)
          .Default(-1);
  if (numOperands == oldNumOperands)
    return "has " + std::to_string(numOperands) + " operands";
  return std::nullopt;
}

/// What to do about an op whose dialect belongs to another tool.
StringRef getForeignDialectRemedy(StringRef dialect) {
  return llvm::StringSwitch<StringRef>(dialect)
      .Cases({"util", "hal", "flow", "stream", "iree_input"},
             "is one of IREE's wrappers; give gpufuse the model as it was "
             "before iree-compile, as a func.func on tensors")
      .Cases({"torch", "torch_c"},
             "belongs to torch-mlir; export with "
             "output_type=\"linalg-on-tensors\", \"tosa\" or \"stablehlo\"")
      .Case("tm_tensor", "belongs to torch-mlir and has no linalg form; export "
                         "with output_type=\"stablehlo\"")
      .Case("onnx", "belongs to onnx-mlir; lower the model to linalg, TOSA or "
                    "StableHLO first")
      .Case("mhlo", "is MHLO; export the model as StableHLO")
      .Default("");
}

} // namespace

FailureOr<SourceKind> classifyText(llvm::MemoryBufferRef text,
                                   MLIRContext &context) {
  auto refuse = [&](StringRef token) {
    return emitError(locate(token, text, context));
  };
  if (std::optional<StringRef> token = findDeepNesting(text.getBuffer()))
    return refuse(*token) << "brackets or operators are nested deeper than "
                             "the limit of "
                          << kMaxSyntaxDepth;

  bool hasHlo = false, hasHloSyntax = false, isLowered = false;
  TextScanner scanner(text.getBuffer());
  for (StringRef token; !(token = scanner.nextOpName()).empty();) {
    // An op in generic form parses whatever its dialect.
    bool isGeneric = token.starts_with("\"");
    StringRef name = token.trim('"'), dialect = name.split('.').first;
    if (llvm::is_contained({"stablehlo", "chlo", "sdy", "vhlo"}, dialect)) {
      hasHlo = true;
      hasHloSyntax |= !isGeneric;
    } else if (dialect == "linalg" || dialect == "gpufuse" ||
               dialect == "arith") {
      isLowered = true;
    } else if (dialect == "tosa") {
      if (std::optional<std::string> how = findOldTosaSpelling(name, scanner))
        return refuse(token)
               << "this is TOSA from before version 1.0 ('" << name << "' "
               << *how << "); export again with a front end built on MLIR 21 "
               << "or later, or export to linalg";
    } else if (StringRef remedy = getForeignDialectRemedy(dialect);
               !remedy.empty() && !isGeneric) {
      return refuse(token) << "'" << name << "' " << remedy;
    }
  }
  // What JAX could not lower is left in generic form among the linalg.
  return hasHloSyntax || (hasHlo && !isLowered) ? SourceKind::StableHlo
                                                : SourceKind::Upstream;
}

} // namespace gpufuse
