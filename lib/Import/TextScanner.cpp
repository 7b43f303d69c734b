//===- TextScanner.cpp - Looking at MLIR text before it is parsed ---------===//

#include "TextScanner.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace gpufuse {

static bool isWordCharacter(char c) {
  return llvm::isAlnum(c) || StringRef("_.$%#@!^").contains(c);
}

static size_t getStringLength(StringRef text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n')
    end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

StringRef TextScanner::next() {
  while ((rest = rest.ltrim()).starts_with("//"))
    rest = rest.substr(rest.find_first_of("\r\n"));
  size_t length = 1;
  if (rest.starts_with("\""))
    length = getStringLength(rest);
  else if (rest.starts_with("->"))
    length = 2;
  else if (!rest.empty() && isWordCharacter(rest.front()))
    length = rest.find_if_not(isWordCharacter);
  StringRef token = rest.take_front(length);
  rest = rest.substr(token.size());
  return token;
}

bool TextScanner::consume(StringRef expected) {
  return peek() == expected && !next().empty();
}

int TextScanner::getDepthChange(StringRef token) {
  if (token.size() != 1)
    return 0;
  return StringRef("([{<").contains(token[0]) -
         StringRef(")]}>").contains(token[0]);
}

StringRef TextScanner::nextGroup() {
  StringRef first = next(), last = first;
  for (int depth = getDepthChange(first); depth > 0 && !last.empty();
       depth += getDepthChange(last))
    last = next();
  return StringRef(first.begin(), last.end() - first.begin());
}

StringRef TextScanner::nextOpName() {
  for (StringRef token = next(); !token.empty(); token = next()) {
    if (token.front() == '"') {
      // A name in a location is followed by a string, and an op's by operands.
      TextScanner ahead = *this;
      if (ahead.consume("(") &&
          (ahead.peek() == ")" || ahead.peek().starts_with("%")))
        return token;
    } else if (llvm::isAlpha(token.front()) && token.contains('.')) {
      // Otherwise it is the name of an attribute.
      if (!llvm::is_contained({"=", ",", "}"}, peek()))
        return token;
    }
  }
  return rest;
}

} // namespace gpufuse
