//===- StableHlo.cpp - Lowering StableHLO in a child Python process -------===//
//
// StableHLO is not part of MLIR, and jaxlib holds a different build of MLIR, so
// the two cannot share a process's IR. They exchange text.
//
//===----------------------------------------------------------------------===//

#include "Text.h"
#include "gpufuse/Import/Source.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <mutex>

using namespace mlir;
namespace sys = llvm::sys;

namespace gpufuse {
namespace {

/// The text of lower_stablehlo.py.
constexpr StringLiteral kScript =
#include "StableHloScript.inc"
    ;

/// The script's exit status when it cannot import JAX.
constexpr int kNoJax = 3;

std::mutex pythonMutex;
std::string chosenPython;

/// $GPUFUSE_PYTHON, else the one from `setPython`, else the interpreter beside
/// this program, as in a virtual environment, else the one on the PATH.
llvm::ErrorOr<std::string> findPython() {
  if (std::optional<std::string> name = sys::Process::GetEnv("GPUFUSE_PYTHON");
      name && !name->empty())
    return sys::findProgramByName(*name);
  if (std::lock_guard lock(pythonMutex); !chosenPython.empty())
    return chosenPython;
  std::string self = sys::fs::getMainExecutable("", nullptr);
  if (auto beside =
          sys::findProgramByName("python3", sys::path::parent_path(self)))
    return beside;
  return sys::findProgramByName("python3");
}

std::error_code writeFile(StringRef path, StringRef contents) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  if (error)
    return error;
  stream << contents;
  stream.close();
  error = stream.error();
  stream.clear_error();
  return error;
}

std::string readFile(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

/// The script reports an error as "LINE:COLUMN: message".
void reportScriptError(StringRef report, StringRef name, MLIRContext &context) {
  StringRef message = report = report.trim();
  unsigned line = 0, column = 0;
  if (!message.consumeInteger(10, line) && message.consume_front(":") &&
      !message.consumeInteger(10, column) && message.consume_front(": "))
    emitError(FileLineColLoc::get(&context, name, line, column)) << message;
  else
    emitError(getFileLoc(name, context))
        << "JAX could not lower this StableHLO: " << report;
}

} // namespace

void setPython(StringRef path) {
  std::lock_guard lock(pythonMutex);
  chosenPython = path;
}

std::unique_ptr<llvm::MemoryBuffer> lowerStableHlo(llvm::MemoryBufferRef source,
                                                   MLIRContext &context) {
  StringRef name = source.getBufferIdentifier();
  auto fail = [&](const Twine &message) {
    emitError(getFileLoc(name, context), message);
    return nullptr;
  };
  auto askForJax = [&](const Twine &cause) {
    return fail("reading StableHLO needs JAX, but " + cause +
                "; run `pip install jax`, or set GPUFUSE_PYTHON to a Python "
                "that has it");
  };
  llvm::ErrorOr<std::string> python = findPython();
  if (!python)
    return askForJax("no Python was found");

  SmallString<128> folder;
  std::error_code error = sys::fs::createUniqueDirectory("gpufuse", folder);
  if (error)
    return fail("cannot make a temporary folder: " + error.message());
  llvm::scope_exit cleanup([&] { (void)sys::fs::remove_directories(folder); });
  std::string script = (folder + "/lower.py").str(),
              input = (folder + "/in").str(), output = (folder + "/out").str(),
              log = (folder + "/log").str();
  if ((error = writeFile(script, kScript)) ||
      (error = writeFile(input, source.getBuffer())))
    return fail("cannot write to " + folder + ": " + error.message());

  std::string failure;
  int status = sys::ExecuteAndWait(
      *python, {*python, script, name}, /*Env=*/std::nullopt,
      {StringRef(input), StringRef(output), StringRef(log)},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &failure);
  if (status == kNoJax)
    return askForJax(*python + " cannot import it");
  if (status == -1)
    return askForJax(*python + " does not run");
  if (status != 0) {
    reportScriptError(failure.empty() ? readFile(log) : failure, name, context);
    return nullptr;
  }
  // Under the source's own name, diagnostics would quote the wrong text.
  return llvm::MemoryBuffer::getMemBufferCopy(readFile(output),
                                              name + " (lowered)");
}

} // namespace gpufuse
