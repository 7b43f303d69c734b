//===- SourceWriter.h - Indented C++ text -----------------------*- C++ -*-===//
//
//     SourceWriter out;
//     {
//       auto loop = out.unrolledFor("i", 4);       // #pragma unroll
//       out.line("sum += $0[i];", name);           // for (int i = 0; ...) {
//     }                                            //   sum += x[i];
//                                                  // }
//
// Arguments are written $0 to $9, because CUDA is full of braces and percent
// signs. They are strings or integers.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_CODEGEN_SOURCEWRITER_H
#define GPUFUSE_CODEGEN_SOURCEWRITER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <concepts>
#include <string>
#include <utility>

namespace gpufuse {

/// The text of one argument of `substitute`.
struct FormatArgument {
  FormatArgument(std::string text) : text(std::move(text)) {}
  FormatArgument(std::string_view text) : text(text) {}
  FormatArgument(llvm::StringRef text) : text(text) {}
  FormatArgument(const char *text) : text(text) {}
  FormatArgument(bool value) : text(value ? "true" : "false") {}
  template <std::integral T>
  FormatArgument(T value) : text(std::to_string(value)) {}

  std::string text;
};

std::string substituteAll(llvm::StringRef format,
                          llvm::ArrayRef<FormatArgument> arguments);

/// Replaces $0 to $9 in `format`.
template <typename... Ts>
std::string substitute(llvm::StringRef format, const Ts &...arguments) {
  return substituteAll(format, {FormatArgument(arguments)...});
}

class SourceWriter {
public:
  /// Closes a brace when it goes out of scope.
  class [[nodiscard]] Block {
  public:
    Block(Block &&other) noexcept
        : writer(std::exchange(other.writer, nullptr)) {}
    ~Block();
    /// Continues an `if` with "} else {", or with "} else if (condition) {".
    void otherwise(llvm::StringRef condition = "");
    /// Closes it now, with something like "};".
    void closeWith(llvm::StringRef closer) {
      std::exchange(writer, nullptr)->close(closer);
    }

  private:
    friend class SourceWriter;
    explicit Block(SourceWriter *writer) : writer(writer) {}
    SourceWriter *writer;
  };

  /// Writes one or more lines at the current indentation. A format that starts
  /// with a newline, as a raw string does, loses it and its common indentation.
  template <typename... Ts>
  void line(llvm::StringRef format, const Ts &...arguments) {
    write(substitute(dedent(format), arguments...));
  }
  /// Writes "header {" and indents.
  template <typename... Ts>
  Block block(llvm::StringRef header, const Ts &...arguments) {
    return open(substitute(header, arguments...));
  }
  /// Opens a bare block.
  Block scope() { return open(""); }
  /// Opens `if (condition)`, or nothing if the condition is empty.
  Block guard(llvm::StringRef condition);
  /// Opens an unrolled loop of `index` over 0, step, ... below `end`.
  Block unrolledFor(llvm::StringRef index, const FormatArgument &end,
                    int step = 1);
  /// Starts a labelled phase: a blank line and a comment.
  void comment(llvm::StringRef text);
  /// Writes an empty line, except after another or at the start of a block.
  void blank();
  /// Writes `lines` at the current indentation, with no substitution.
  void write(llvm::StringRef lines);

  const std::string &str() const { return text; }

private:
  static std::string dedent(llvm::StringRef format);
  Block open(llvm::StringRef header);
  void close(llvm::StringRef closer);

  std::string text;
  int depth = 0;
};

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_SOURCEWRITER_H
