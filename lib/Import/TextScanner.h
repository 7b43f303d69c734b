//===- TextScanner.h - Looking at MLIR text before it is parsed -*- C++ -*-===//

#ifndef GPUFUSE_LIB_IMPORT_TEXTSCANNER_H
#define GPUFUSE_LIB_IMPORT_TEXTSCANNER_H

#include "llvm/ADT/StringRef.h"

namespace gpufuse {

/// Cuts text into words (with any sigil, such as `%x` or `#map`), strings (with
/// their quotes), `->` and single characters, skipping comments. It accepts any
/// text. A token points into the text, and is empty at its end. To look ahead,
/// copy the scanner.
class TextScanner {
public:
  explicit TextScanner(llvm::StringRef text) : rest(text) {}

  llvm::StringRef next();
  llvm::StringRef peek() const { return TextScanner(*this).next(); }

  /// Takes the next token if it is `expected`.
  bool consume(llvm::StringRef expected);
  /// Takes an opening bracket and all up to its partner, and returns that text.
  llvm::StringRef nextGroup();
  /// Skips to the next token that may name an op, and returns it.
  llvm::StringRef nextOpName();

  /// +1 for an opening bracket, -1 for a closing one, and otherwise 0.
  static int getDepthChange(llvm::StringRef token);

private:
  llvm::StringRef rest;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_IMPORT_TEXTSCANNER_H
