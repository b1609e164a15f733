#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/prompt/template/lexer.h"
#include "engine/prompt/template/syntax.h"

namespace longhaul::jinja {

// A cursor over tokens, and Jinja's grammar of expressions. Throws Fault.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();

  // These match a name, an operator or the end of a tag by its spelling.
  bool At(std::string_view word, size_t ahead = 0) const;
  bool Accept(std::string_view word);
  void Expect(std::string_view word);
  std::string ExpectName();

  Expression ParseExpression();
  // An expression, or several with commas. After `if` and `in`, a conditional needs brackets.
  Expression ParseTuple(bool allow_conditional = true);
  // What can be assigned to: a name, a namespace's attribute, or a tuple of those.
  Expression ParseTarget();
  // Any number of filters over kBlockText. In a filter block, the first has no bar before it.
  Expression ParseBlockFilters(bool first_is_bare);

  static Expression Constant(Value value, int line);

 private:
  using Level = Expression (ExpressionParser::*)();

  [[noreturn]] void FailExpecting(std::string_view expected) const;
  bool AtAny(std::initializer_list<std::string_view> words) const;
  // After an opening bracket or an element: whether another element follows.
  bool HasElement(std::string_view closing, bool is_first);

  // From the loosest binding to the tightest.
  Expression ParseOr();
  Expression ParseAnd();
  Expression ParseNot();
  Expression ParseComparison();
  Expression ParseSum();
  Expression ParseConcatenation();
  Expression ParseProduct();
  Expression ParsePower();
  Expression ParseFiltered();
  Expression ParseSigned();
  Expression ParsePostfix(Expression subject);
  Expression ParsePrimary();

  Expression ParseChain(Expression::Kind kind, std::initializer_list<std::string_view> operators,
                        Level operand);
  Expression ParseNumber();
  Expression ParseSubscript(Expression subject);
  Expression ParseFilter(Expression subject);
  Expression ParseTest(Expression subject);
  void ParseArguments(Expression& call);

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace longhaul::jinja
