//===- Lexer.h - PTX tokens -------------------------------------*- C++ -*-===//

#ifndef GPUFUSE_SIMULATOR_PTX_LEXER_H
#define GPUFUSE_SIMULATOR_PTX_LEXER_H

#include <cstdint>
#include <string>
#include <string_view>

namespace gpufuse::sim::ptx {

struct Token {
  enum Kind : uint8_t {
    End,
    /// An identifier, or an opcode with all its modifiers.
    Word,
    /// One dot and one word.
    Directive,
    Number,
    /// `text` excludes the quotes.
    String,
    Punctuation,
  };
  Kind kind = End;
  std::string_view text;
  uint32_t line = 1;
};

[[noreturn]] void refusePtx(uint32_t line, const std::string &reason);

/// A token stream with one token of lookahead.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { next(); }

  const Token &peek() const { return current; }
  bool isAt(std::string_view text) const {
    return current.kind != Token::String && current.text == text;
  }
  Token next();
  bool consume(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, const char *what);
  [[noreturn]] void refuseExpected(std::string_view what) const;

private:
  void skipSpace();
  size_t measureWord() const;
  size_t measureNumber() const;

  std::string_view rest;
  uint32_t line = 1;
  Token current;
};

} // namespace gpufuse::sim::ptx

#endif // GPUFUSE_SIMULATOR_PTX_LEXER_H
