//===- Session.cpp - From diagnostics to statuses -------------------------===//

#include "SourceState.h"

#include "llvm/ADT/StringExtras.h"

using namespace gpufuse;
using namespace mlir;

static constexpr size_t kMaxErrors = 5;
/// An export may hold a whole weight on one line, and a message may quote it.
static constexpr size_t kMaxQuotedLine = 240;
static constexpr size_t kMaxMessage = 2000;

Session::Session(Source::State &state, const CompileOptions &options)
    : state(state), options(options), lock(state.mutex),
      handler(&state.context,
              [this](Diagnostic &diagnostic) { handle(diagnostic); }) {}

/// The line at `place` with a caret below, if it is in the parsed text.
static std::string quoteLine(llvm::SourceMgr &sources, FileLineColLoc place) {
  if (sources.getNumBuffers() == 0 || place.getLine() == 0)
    return "";
  const llvm::MemoryBuffer *buffer =
      sources.getMemoryBuffer(sources.getMainFileID());
  if (buffer->getBufferIdentifier() != place.getFilename())
    return "";
  const char *start =
      sources
          .FindLocForLineAndColumn(sources.getMainFileID(), place.getLine(), 1)
          .getPointer();
  if (!start)
    return "";
  StringRef line =
      StringRef(start, buffer->getBufferEnd() - start)
          .take_front(kMaxQuotedLine + 1)
          .take_until([](char c) { return c == '\n' || c == '\r'; });
  if (line.empty() || line.size() > kMaxQuotedLine || place.getColumn() == 0 ||
      place.getColumn() > line.size() + 1 ||
      !llvm::all_of(line, [](char c) { return llvm::isPrint(c) || c == '\t'; }))
    return "";
  return "\n" + line.str() + "\n" + std::string(place.getColumn() - 1, ' ') +
         "^";
}

std::string Session::format(const Diagnostic &diagnostic) const {
  std::string message = diagnostic.str();
  if (message.size() > kMaxMessage)
    message.replace(kMaxMessage, std::string::npos, "...");
  auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (!place)
    return message;

  std::string text = place.getFilename().str();
  if (place.getLine() != 0)
    text += ":" + llvm::utostr(place.getLine()) + ":" +
            llvm::utostr(place.getColumn());
  DiagnosticSeverity severity = diagnostic.getSeverity();
  if (severity == DiagnosticSeverity::Warning)
    return text + ": " + message;
  text += severity == DiagnosticSeverity::Error ? ": error: " : ": note: ";
  return text + message + quoteLine(state.sources, place);
}

void Session::handle(Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
    return warn(format(diagnostic));
  if (diagnostic.getSeverity() != DiagnosticSeverity::Error ||
      errors.size() == kMaxErrors)
    return;
  std::string &text = errors.emplace_back(format(diagnostic));
  for (const Diagnostic &note : diagnostic.getNotes())
    text += "\n" + format(note);
}

absl::Status Session::getError() const {
  if (errors.empty())
    return absl::InternalError("the compiler failed and gave no reason");
  return absl::InvalidArgumentError(llvm::join(errors, "\n"));
}

void Session::warn(const std::string &text) {
  if (options.warn && state.warningsGiven.insert(text).second)
    options.warn(text);
}
