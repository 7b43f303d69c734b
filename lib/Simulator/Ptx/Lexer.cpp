//===- Lexer.cpp - PTX tokens ---------------------------------------------===//

#include "Ptx/Lexer.h"

#include "Error.h"

#include <algorithm>

namespace gpufuse::sim::ptx {

static bool isDigit(char c) { return c >= '0' && c <= '9'; }
static bool isLetter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
static bool isWordPart(char c) {
  return isLetter(c) || isDigit(c) || c == '_' || c == '$';
}

void refusePtx(uint32_t line, const std::string &reason) {
  fail(CUDA_ERROR_INVALID_PTX, "PTX line ", line, ": ", reason);
}

void Lexer::skipSpace() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      size_t end = rest.find("*/", 2);
      if (end == std::string_view::npos)
        refusePtx(line, "the comment does not end");
      length = end + 2;
      line += std::count(rest.begin(), rest.begin() + length, '\n');
    } else if (rest[0] == '\n') {
      ++line;
    } else if (rest[0] != ' ' && rest[0] != '\t' && rest[0] != '\r') {
      return;
    }
    rest.remove_prefix(length);
  }
}

size_t Lexer::measureWord() const {
  bool keepsDots = rest[0] != '.';
  size_t length = 1;
  while (length < rest.size()) {
    if (isWordPart(rest[length]) || (keepsDots && rest[length] == '.'))
      ++length;
    else if (rest.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return length;
}

size_t Lexer::measureNumber() const {
  size_t length = 1;
  bool isDecimal = rest.size() < 2 || rest[0] != '0' || !isLetter(rest[1]);
  for (; length < rest.size(); ++length) {
    char c = rest[length];
    bool isExponentSign =
        isDecimal && (c == '+' || c == '-') && (rest[length - 1] | 32) == 'e';
    if (!isWordPart(c) && c != '.' && !isExponentSign)
      break;
  }
  return length;
}

Token Lexer::next() {
  Token previous = current;
  skipSpace();
  current = {Token::End, {}, line};
  if (rest.empty())
    return previous;
  size_t length = 1;
  if (rest[0] == '"') {
    length = rest.find_first_of("\"\n", 1);
    if (length == std::string_view::npos || rest[length] != '"')
      refusePtx(line, "the string does not end");
    current = {Token::String, rest.substr(1, length - 1), line};
    rest.remove_prefix(length + 1);
    return previous;
  }
  if (isDigit(rest[0])) {
    current.kind = Token::Number;
    length = measureNumber();
  } else if (isWordPart(rest[0]) || rest[0] == '%' || rest[0] == '.') {
    current.kind = rest[0] == '.' ? Token::Directive : Token::Word;
    length = measureWord();
  } else {
    current.kind = Token::Punctuation;
  }
  current.text = rest.substr(0, length);
  rest.remove_prefix(length);
  return previous;
}

bool Lexer::consume(std::string_view text) {
  if (!isAt(text))
    return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!consume(text))
    refuseExpected(concat("'", text, "'"));
}

std::string_view Lexer::expect(Token::Kind kind, const char *what) {
  if (current.kind != kind)
    refuseExpected(what);
  return next().text;
}

void Lexer::refuseExpected(std::string_view what) const {
  std::string found = current.kind == Token::End
                          ? "the end"
                          : concat("'", current.text.substr(0, 40), "'");
  refusePtx(current.line, concat("expected ", what, ", found ", found));
}

} // namespace gpufuse::sim::ptx
