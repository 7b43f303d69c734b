//===- Parser.cpp - From PTX text to its syntax tree ----------------------===//

#include "Error.h"
#include "Ptx/Lexer.h"
#include "Ptx/Syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

namespace gpufuse::sim::ptx {
namespace {

constexpr unsigned kMaxNesting = 64;
constexpr uint64_t kMaxVariableBytes = uint64_t(1) << 30;

std::optional<Space> parseSpace(std::string_view directive) {
  static constexpr std::pair<std::string_view, Space> kSpaces[] = {
      {".reg", Space::Register},  {".global", Space::Global},
      {".shared", Space::Shared}, {".const", Space::Constant},
      {".local", Space::Local},   {".param", Space::Param}};
  for (auto [spelling, space] : kSpaces)
    if (spelling == directive)
      return space;
  return std::nullopt;
}

std::optional<Operand> parseNumber(std::string_view text) {
  Operand number{Operand::Integer};
  char prefix = text.size() > 2 && text[0] == '0' ? char(text[1] | 32) : '\0';
  int base = text.size() > 1 && text[0] == '0' ? 8 : 10;
  if (prefix == 'x' || prefix == 'b' || prefix == 'f' || prefix == 'd') {
    base = prefix == 'b' ? 2 : 16;
    if (prefix == 'f' || prefix == 'd')
      number.kind = prefix == 'f' ? Operand::Float32 : Operand::Float64;
    text.remove_prefix(2);
  } else if (text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || end != text.end())
      return std::nullopt;
    return Operand{.kind = Operand::Float64,
                   .value = std::bit_cast<uint64_t>(value)};
  }
  if (text.ends_with('U'))
    text.remove_suffix(1);
  auto [end, error] =
      std::from_chars(text.begin(), text.end(), number.value, base);
  if (error != std::errc() || end != text.end())
    return std::nullopt;
  return number;
}

class Parser {
public:
  explicit Parser(std::string_view text) : lexer(text) {}

  Module parse() {
    lexer.expect(".version");
    lexer.expect(Token::Number, "a version");
    parseTarget();
    lexer.expect(".address_size");
    lexer.expect("64");
    while (lexer.peek().kind != Token::End)
      parseTopLevel();
    return std::move(module);
  }

private:
  [[noreturn]] void refuse(const std::string &reason) const {
    refusePtx(lexer.peek().line, reason);
  }

  void parseTarget() {
    lexer.expect(".target");
    std::string_view name = lexer.expect(Token::Word, "a target");
    if (!name.starts_with("sm_"))
      refuse(concat("unknown target ", name));
    if (name.ends_with('a') || name.ends_with('f')) {
      module.target.suffix = name.back();
      name.remove_suffix(1);
    }
    auto [end, error] = std::from_chars(name.begin() + 3, name.end(),
                                        module.target.computeCapability);
    if (error != std::errc() || end != name.end())
      refuse(concat("unknown target ", name));
    while (lexer.consume(","))
      lexer.expect(Token::Word, "a target option");
  }

  void parseTopLevel() {
    if (lexer.consume(".file")) {
      uint32_t line = lexer.peek().line, index = parseCount();
      module.files[index] = lexer.expect(Token::String, "a file name");
      return skipLine(line);
    }
    if (lexer.consume(".section"))
      return skipPast("}");
    if (lexer.consume(".pragma"))
      return skipPast(";");
    bool isExtern = lexer.consume(".extern");
    while (lexer.consume(".visible") || lexer.consume(".weak") ||
           lexer.consume(".common")) {
    }
    if (lexer.isAt(".entry") || lexer.isAt(".func"))
      return module.functions.push_back(parseFunction());
    for (Variable &variable : parseDeclaration()) {
      variable.isExtern = isExtern;
      module.variables.push_back(std::move(variable));
    }
  }

  void skipLine(uint32_t line) {
    while (lexer.peek().kind != Token::End && lexer.peek().line == line)
      lexer.next();
  }

  void skipPast(std::string_view text) {
    while (lexer.peek().kind != Token::End && !lexer.isAt(text))
      lexer.next();
    lexer.expect(text);
  }

  Function parseFunction() {
    Function function;
    function.isKernel = lexer.next().text == ".entry";
    if (!function.isKernel)
      function.results = parseParameters();
    function.name = lexer.expect(Token::Word, "a function name");
    function.parameters = parseParameters();
    while (lexer.peek().kind == Token::Directive)
      parseBound(function.bounds);
    if (lexer.consume(";"))
      return function;
    location = {};
    function.isDefined = true;
    function.body = parseBlock(0);
    return function;
  }

  std::vector<Variable> parseParameters() {
    std::vector<Variable> parameters;
    if (!lexer.consume("(") || lexer.consume(")"))
      return parameters;
    do
      parameters.push_back(parseDeclarator(parseQualifiers()));
    while (lexer.consume(","));
    lexer.expect(")");
    return parameters;
  }

  void parseBound(LaunchBounds &bounds) {
    if (lexer.consume(".maxntid"))
      bounds.maxThreads = parseExtent();
    else if (lexer.consume(".reqntid"))
      bounds.requiredThreads = parseExtent();
    else if (lexer.consume(".reqnctapercluster"))
      bounds.requiredCluster = parseExtent();
    else if (lexer.consume(".minnctapersm"))
      bounds.minBlocksPerSm = parseCount();
    else if (lexer.consume(".maxnreg"))
      bounds.maxRegisters = parseCount();
    else if (lexer.consume(".maxclusterrank"))
      bounds.maxClusterSize = parseCount();
    else if (lexer.consume(".explicitcluster"))
      bounds.needsCluster = true;
    else if (lexer.consume(".pragma"))
      skipPast(";");
    else if (!lexer.consume(".noreturn"))
      refuse(concat("unknown directive ", lexer.peek().text));
  }

  Extent parseExtent() {
    Extent extent = {1, 1, 1};
    unsigned axis = 0;
    do {
      extent[axis] = parseCount();
      if (extent[axis] == 0 || extent[axis] > 1024)
        refuse("an extent must be from 1 to 1024");
    } while (++axis < 3 && lexer.consume(","));
    return extent;
  }

  uint32_t parseCount() {
    Operand count = parseLiteral();
    if (count.kind != Operand::Integer || count.value > INT32_MAX)
      refuse("expected a count");
    return count.value;
  }

  /// The space, alignment and type, which all declarators of a line share.
  Variable parseQualifiers() {
    Variable variable;
    std::optional<Space> space = parseSpace(lexer.peek().text);
    if (!space)
      lexer.refuseExpected("a declaration");
    lexer.next();
    variable.space = *space;
    bool describesPointee = false;
    while (lexer.peek().kind == Token::Directive) {
      std::string_view word = lexer.next().text;
      if (word == ".align") {
        uint32_t alignment = parseCount();
        if (!std::has_single_bit(alignment) || alignment > 65536)
          refuse("an alignment must be a power of two up to 65536");
        if (!describesPointee)
          variable.alignment = alignment;
      } else if (word == ".ptr") {
        describesPointee = true;
      } else if (std::optional<Type> type = Type::parse(word.substr(1))) {
        variable.type = *type;
        variable.bytes = type->getBytes();
      } else if (!describesPointee || !parseSpace(word)) {
        refuse(concat("unsupported qualifier ", word));
      }
    }
    if (variable.bytes == 0)
      lexer.refuseExpected("a type");
    variable.alignment = std::max<uint32_t>(variable.alignment, variable.bytes);
    return variable;
  }

  Variable parseDeclarator(Variable variable) {
    variable.name = lexer.expect(Token::Word, "a name");
    if (lexer.consume("<")) {
      variable.registerCount = parseCount();
      lexer.expect(">");
    }
    while (lexer.consume("[")) {
      variable.bytes *= lexer.isAt("]") ? 0 : parseCount();
      if (variable.bytes > kMaxVariableBytes)
        refuse("the variable is too large");
      lexer.expect("]");
    }
    if (lexer.consume("=")) {
      appendInitializer(variable, parseOperand(0));
      if (variable.bytes == 0)
        variable.bytes = variable.initializer.size();
      if (variable.initializer.size() > variable.bytes)
        refuse("the initializer is too long");
    }
    return variable;
  }

  void appendInitializer(Variable &variable, const Operand &value) {
    if (value.kind == Operand::Vector) {
      for (const Operand &element : value.elements)
        appendInitializer(variable, element);
      return;
    }
    if (value.kind == Operand::Name || value.kind > Operand::Float64)
      refuse("only numbers are supported in initializers");
    uint64_t bits = getLiteralBits(value, variable.type);
    for (unsigned byte = 0; byte < variable.type.getBytes(); ++byte)
      variable.initializer.push_back(uint8_t(bits >> 8 * byte));
  }

  std::vector<Variable> parseDeclaration() {
    Variable shared = parseQualifiers();
    std::vector<Variable> variables;
    do
      variables.push_back(parseDeclarator(shared));
    while (lexer.consume(","));
    lexer.expect(";");
    return variables;
  }

  std::vector<Statement> parseBlock(unsigned depth) {
    if (depth > kMaxNesting)
      refuse("blocks nest too deeply");
    lexer.expect("{");
    std::vector<Statement> body;
    while (!lexer.consume("}")) {
      if (lexer.consume(".loc"))
        parseLocation();
      else if (lexer.consume(".pragma"))
        skipPast(";");
      else if (!lexer.consume(";"))
        body.push_back(parseStatement(depth));
    }
    return body;
  }

  /// `.loc file line column[, function_name f, inlined_at file line column]`.
  void parseLocation() {
    auto parsePosition = [&] {
      return Extent{parseCount(), parseCount(), parseCount()};
    };
    Extent position = parsePosition();
    location.source = {position[0], position[1]};
    location.caller = {};
    if (lexer.consume(",")) {
      skipPast("inlined_at");
      Extent call = parsePosition();
      SourceLine outer = callers[call];
      location.caller = outer.line ? outer : SourceLine{call[0], call[1]};
    }
    callers[position] = location.caller;
  }

  Statement parseStatement(unsigned depth) {
    Statement statement;
    statement.location = location;
    statement.location.ptxLine = lexer.peek().line;
    if (lexer.isAt("{")) {
      statement.kind = Statement::Block;
      statement.body = parseBlock(depth + 1);
      return statement;
    }
    if (lexer.peek().kind == Token::Directive) {
      statement.kind = Statement::Declaration;
      statement.variables = parseDeclaration();
      return statement;
    }
    if (lexer.consume("@"))
      statement.guard = parseName();
    statement.name = lexer.expect(Token::Word, "an instruction");
    if (!statement.guard && lexer.consume(":")) {
      statement.kind = Statement::Label;
      if (!lexer.consume(".branchtargets"))
        return statement;
      statement.kind = Statement::BranchTargets;
    }
    statement.operands = parseOperands(";", 0);
    return statement;
  }

  std::vector<Operand> parseOperands(std::string_view close, unsigned depth) {
    std::vector<Operand> operands;
    if (lexer.consume(close))
      return operands;
    do
      operands.push_back(parseOperand(depth));
    while (lexer.consume(","));
    lexer.expect(close);
    return operands;
  }

  Operand parseOperand(unsigned depth) {
    if (depth > kMaxNesting)
      refuse("operands nest too deeply");
    auto group = [&](Operand::Kind kind, std::string_view close) {
      return Operand{.kind = kind, .elements = parseOperands(close, depth + 1)};
    };
    if (lexer.consume("{"))
      return group(Operand::Vector, "}");
    if (lexer.consume("["))
      return group(Operand::Address, "]");
    if (lexer.consume("("))
      return group(Operand::List, ")");
    bool isName = lexer.peek().kind == Token::Word || lexer.isAt("!");
    Operand operand = isName ? parseName() : parseProduct();
    if (isName && lexer.consume("|"))
      return {.kind = Operand::Pair, .elements = {operand, parseName()}};
    while (lexer.consume("+") || lexer.isAt("-"))
      operand.value += parseProduct().value;
    return operand;
  }

  Operand parseName() {
    Operand operand;
    operand.negated = lexer.consume("!");
    operand.name = lexer.expect(Token::Word, "a name");
    return operand;
  }

  Operand parseProduct() {
    Operand product = parseLiteral();
    while (product.kind == Operand::Integer && lexer.consume("*"))
      product.value *= parseLiteral().value;
    return product;
  }

  Operand parseLiteral() {
    bool isNegative = lexer.consume("-");
    std::optional<Operand> literal;
    if (lexer.peek().kind == Token::Number)
      literal = parseNumber(lexer.peek().text);
    if (!literal)
      lexer.refuseExpected("a number");
    lexer.next();
    if (isNegative && literal->kind == Operand::Integer)
      literal->value = -literal->value;
    else if (isNegative)
      literal->value ^= uint64_t(1)
                        << (literal->kind == Operand::Float32 ? 31 : 63);
    return *literal;
  }

  Lexer lexer;
  Module module;
  Location location;
  /// The outermost call of each position, as its latest `.loc` gave it.
  std::map<Extent, SourceLine> callers;
};

} // namespace

Module parseModule(std::string_view text) { return Parser(text).parse(); }

} // namespace gpufuse::sim::ptx
