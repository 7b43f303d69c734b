//===- SourceWriter.cpp - Indented C++ text -------------------------------===//

#include "SourceWriter.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ErrorHandling.h"

using namespace gpufuse;
using llvm::StringRef;

std::string gpufuse::substituteAll(StringRef format,
                                   llvm::ArrayRef<FormatArgument> arguments) {
  std::string result;
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '$' || i + 1 == format.size() ||
        !llvm::isDigit(format[i + 1])) {
      result += format[i];
      continue;
    }
    size_t position = format[++i] - '0';
    if (position >= arguments.size())
      llvm::reportFatalInternalError("too few arguments for: " + format);
    result += arguments[position].text;
  }
  return result;
}

SourceWriter::Block::~Block() {
  if (writer)
    writer->close("}");
}

void SourceWriter::Block::otherwise(StringRef condition) {
  writer->close(condition.empty() ? "} else {"
                                  : substitute("} else if ($0) {", condition));
  ++writer->depth;
}

SourceWriter::Block SourceWriter::guard(StringRef condition) {
  return condition.empty() ? Block(nullptr) : block("if ($0)", condition);
}

SourceWriter::Block SourceWriter::unrolledFor(StringRef index,
                                              const FormatArgument &end,
                                              int step) {
  write("#pragma unroll");
  if (step == 1)
    return block("for (int $0 = 0; $0 < $1; ++$0)", index, end);
  return block("for (int $0 = 0; $0 < $1; $0 += $2)", index, end, step);
}

void SourceWriter::comment(StringRef comment) {
  blank();
  for (StringRef part : llvm::split(comment, '\n'))
    line("// $0", part);
}

void SourceWriter::blank() {
  StringRef written = text;
  if (!written.empty() && !written.ends_with("\n\n") &&
      !written.ends_with("{\n"))
    text += '\n';
}

void SourceWriter::write(StringRef lines) {
  lines.consume_back("\n");
  for (StringRef part : llvm::split(lines, '\n')) {
    if (!part.empty())
      text.append(2 * depth, ' ').append(part);
    text += '\n';
  }
}

std::string SourceWriter::dedent(StringRef format) {
  if (!format.consume_front("\n"))
    return format.str();
  llvm::SmallVector<StringRef> lines;
  format.rtrim().split(lines, '\n');
  size_t common = StringRef::npos;
  for (StringRef part : lines)
    common = std::min(common, part.find_first_not_of(' '));
  for (StringRef &part : lines)
    part = part.substr(common);
  return llvm::join(lines, "\n");
}

SourceWriter::Block SourceWriter::open(StringRef header) {
  write(header.empty() ? "{" : (header + " {").str());
  ++depth;
  return Block(this);
}

void SourceWriter::close(StringRef closer) {
  if (StringRef(text).ends_with("\n\n"))
    text.pop_back();
  --depth;
  write(closer);
}
