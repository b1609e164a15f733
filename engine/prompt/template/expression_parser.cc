#include "engine/prompt/template/expression_parser.h"

#include <algorithm>
#include <charconv>

namespace longhaul::jinja {
namespace {

// Chains grow the tree without recursing in the parser, so its height has a limit of its own.
void AddOperand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    FailAt(parent.line, "an expression is more than {} levels deep", kMaxExpressionHeight);
  }
  parent.operands.push_back(std::move(operand));
}

Expression Around(Expression::Kind kind, int line, Expression operand) {
  Expression node{.kind = kind, .line = line};
  AddOperand(node, std::move(operand));
  return node;
}

Expression Variable(const std::string& name, int line) {
  return {.kind = Expression::Kind::kVariable, .line = line, .name = name, .constant = Text(name)};
}

void CheckAssignable(const Expression& target) {
  if (target.kind == Expression::Kind::kTuple) {
    for (const Expression& part : target.operands) CheckAssignable(part);
    return;
  }
  const Expression& base =
      target.kind == Expression::Kind::kAttribute ? target.operands[0] : target;
  if (base.kind != Expression::Kind::kVariable) {
    FailAt(target.line, "only a name or a namespace's attribute can be assigned to");
  }
}

}  // namespace

Expression ExpressionParser::Constant(Value value, int line) {
  return {.kind = Expression::Kind::kConstant, .line = line, .constant = std::move(value)};
}

const Token& ExpressionParser::Peek(size_t ahead) const {
  return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::Next() {
  const Token& token = Peek();
  ++at_;
  return token;
}

bool ExpressionParser::At(std::string_view word, size_t ahead) const {
  const Token& token = Peek(ahead);
  return token.kind != Token::Kind::kString && token.kind != Token::Kind::kText &&
         token.text == word;
}

bool ExpressionParser::AtAny(std::initializer_list<std::string_view> words) const {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return At(word); });
}

bool ExpressionParser::Accept(std::string_view word) {
  if (!At(word)) return false;
  Next();
  return true;
}

void ExpressionParser::Expect(std::string_view word) {
  if (!Accept(word)) FailExpecting(fmt::format("'{}'", word));
}

std::string ExpressionParser::ExpectName() {
  if (Peek().kind != Token::Kind::kName) FailExpecting("a name");
  return Next().text;
}

void ExpressionParser::FailExpecting(std::string_view expected) const {
  const Token& token = Peek();
  FailAt(token.line, "expected {}, but found {}", expected,
         token.kind == Token::Kind::kString ? "a string" : fmt::format("'{}'", token.text));
}

bool ExpressionParser::HasElement(std::string_view closing, bool is_first) {
  if (!is_first && !At(closing) && !Accept(",")) FailExpecting(fmt::format("',' or '{}'", closing));
  return !Accept(closing);
}

Expression ExpressionParser::ParseTuple(bool allow_conditional) {
  const Level element =
      allow_conditional ? &ExpressionParser::ParseExpression : &ExpressionParser::ParseOr;
  Expression first = (this->*element)();
  if (!At(",")) return first;
  Expression tuple = Around(Expression::Kind::kTuple, Peek().line, std::move(first));
  while (Accept(",") && !AtAny({")", "}}", "%}"})) AddOperand(tuple, (this->*element)());
  return tuple;
}

Expression ExpressionParser::ParseTarget() {
  Expression target = ParsePostfix(ParsePrimary());
  if (At(",")) {
    target = Around(Expression::Kind::kTuple, Peek().line, std::move(target));
    while (Accept(",")) AddOperand(target, ParsePostfix(ParsePrimary()));
  }
  CheckAssignable(target);
  return target;
}

Expression ExpressionParser::ParseBlockFilters(bool first_is_bare) {
  Expression node = Variable(kBlockText, Peek().line);
  if (first_is_bare) node = ParseFilter(std::move(node));
  while (Accept("|")) node = ParseFilter(std::move(node));
  return node;
}

Expression ExpressionParser::ParseExpression() {
  const Descent descent(depth_, kMaxNesting, Peek().line);
  Expression node = ParseOr();
  while (At("if")) {
    node = Around(Expression::Kind::kConditional, Next().line, std::move(node));
    AddOperand(node, ParseOr());
    AddOperand(node, Accept("else") ? ParseExpression() : Constant(Undefined{}, node.line));
  }
  return node;
}

Expression ExpressionParser::ParseChain(Expression::Kind kind,
                                        std::initializer_list<std::string_view> operators,
                                        Level operand) {
  Expression node = (this->*operand)();
  while (AtAny(operators)) {
    const Token& token = Next();
    node = Around(kind, token.line, std::move(node));
    node.name = token.text;
    AddOperand(node, (this->*operand)());
  }
  return node;
}

Expression ExpressionParser::ParseOr() {
  return ParseChain(Expression::Kind::kOr, {"or"}, &ExpressionParser::ParseAnd);
}

Expression ExpressionParser::ParseAnd() {
  return ParseChain(Expression::Kind::kAnd, {"and"}, &ExpressionParser::ParseNot);
}

Expression ExpressionParser::ParseNot() {
  if (!At("not")) return ParseComparison();
  const int line = Next().line;
  const Descent descent(depth_, kMaxNesting, line);
  return Around(Expression::Kind::kNot, line, ParseNot());
}

Expression ExpressionParser::ParseComparison() {
  const auto at_comparison = [&] {
    return AtAny({"==", "!=", "<", "<=", ">", ">=", "in"}) || (At("not") && At("in", 1));
  };
  Expression first = ParseSum();
  if (!at_comparison()) return first;
  Expression node = Around(Expression::Kind::kComparison, Peek().line, std::move(first));
  while (at_comparison()) {
    const bool negated = Accept("not");
    node.labels.push_back((negated ? "not " : "") + Next().text);
    AddOperand(node, ParseSum());
  }
  return node;
}

Expression ExpressionParser::ParseSum() {
  return ParseChain(Expression::Kind::kBinary, {"+", "-"}, &ExpressionParser::ParseConcatenation);
}

Expression ExpressionParser::ParseConcatenation() {
  return ParseChain(Expression::Kind::kBinary, {"~"}, &ExpressionParser::ParseProduct);
}

Expression ExpressionParser::ParseProduct() {
  return ParseChain(Expression::Kind::kBinary, {"*", "/", "//", "%"},
                    &ExpressionParser::ParsePower);
}

// Unlike Python's, Jinja's ** groups from the left and binds less tightly than a sign.
Expression ExpressionParser::ParsePower() {
  return ParseChain(Expression::Kind::kBinary, {"**"}, &ExpressionParser::ParseFiltered);
}

Expression ExpressionParser::ParseFiltered() {
  Expression node = ParseSigned();
  while (AtAny({"|", "is"})) {
    node = Next().text == "|" ? ParseFilter(std::move(node)) : ParseTest(std::move(node));
  }
  return node;
}

Expression ExpressionParser::ParseSigned() {
  if (!AtAny({"-", "+"})) return ParsePostfix(ParsePrimary());
  const Token& sign = Next();
  const Descent descent(depth_, kMaxNesting, sign.line);
  Expression node = Around(Expression::Kind::kSign, sign.line, ParseSigned());
  node.name = sign.text;
  return node;
}

Expression ExpressionParser::ParsePostfix(Expression subject) {
  while (AtAny({".", "[", "("})) {
    const int line = Peek().line;
    if (At("(")) {
      subject = Around(Expression::Kind::kCall, line, std::move(subject));
      ParseArguments(subject);
    } else if (Next().text == "[") {
      subject = ParseSubscript(std::move(subject));
    } else if (Peek().kind == Token::Kind::kInteger) {
      subject = Around(Expression::Kind::kItem, line, std::move(subject));
      AddOperand(subject, ParseNumber());
    } else {
      subject = Around(Expression::Kind::kAttribute, line, std::move(subject));
      subject.constant = Text(ExpectName());
    }
  }
  return subject;
}

Expression ExpressionParser::ParseSubscript(Expression subject) {
  Expression node = Around(Expression::Kind::kItem, Peek().line, std::move(subject));
  const auto bound = [&] {
    return AtAny({":", "]"}) ? Constant(None{}, node.line) : ParseExpression();
  };
  AddOperand(node, At(":") ? bound() : ParseExpression());
  if (Accept(":")) {
    node.kind = Expression::Kind::kSlice;
    AddOperand(node, bound());
    AddOperand(node, Accept(":") ? bound() : Constant(None{}, node.line));
  }
  Expect("]");
  return node;
}

Expression ExpressionParser::ParseNumber() {
  const Token& token = Next();
  const auto read = [&](auto number) {
    const char* digits = token.text.data();
    if (std::from_chars(digits, digits + token.text.size(), number).ec != std::errc()) {
      FailAt(token.line, "the number {} is out of range", token.text);
    }
    return Constant(number, token.line);
  };
  return token.kind == Token::Kind::kInteger ? read(int64_t{0}) : read(0.0);
}

Expression ExpressionParser::ParsePrimary() {
  const Token::Kind kind = Peek().kind;
  const int line = Peek().line;
  if (kind == Token::Kind::kInteger || kind == Token::Kind::kFloat) return ParseNumber();
  if (kind == Token::Kind::kString) {
    std::string text;
    while (Peek().kind == Token::Kind::kString) text += Next().text;
    return Constant(Text(std::move(text)), line);
  }
  if (Accept("true") || Accept("True")) return Constant(true, line);
  if (Accept("false") || Accept("False")) return Constant(false, line);
  if (Accept("none") || Accept("None")) return Constant(None{}, line);
  if (kind == Token::Kind::kName) return Variable(Next().text, line);

  Expression node{.kind = Expression::Kind::kTuple, .line = line};
  if (Accept("(")) {
    if (!At(")")) node = ParseTuple();
    Expect(")");
  } else if (Accept("[")) {
    node.kind = Expression::Kind::kList;
    while (HasElement("]", node.operands.empty())) AddOperand(node, ParseExpression());
  } else if (Accept("{")) {
    node.kind = Expression::Kind::kDict;
    while (HasElement("}", node.operands.empty())) {
      AddOperand(node, ParseExpression());
      Expect(":");
      AddOperand(node, ParseExpression());
    }
  } else {
    FailExpecting("an expression");
  }
  return node;
}

Expression ExpressionParser::ParseFilter(Expression subject) {
  Expression node = Around(Expression::Kind::kFilter, Peek().line, std::move(subject));
  node.name = ExpectName();
  if (At("(")) ParseArguments(node);
  return node;
}

Expression ExpressionParser::ParseTest(Expression subject) {
  const int line = Peek().line;
  const bool negated = Accept("not");
  Expression node = Around(Expression::Kind::kTest, line, std::move(subject));
  node.name = ExpectName();
  const bool at_value = (Peek().kind != Token::Kind::kOperator || AtAny({"[", "{"})) &&
                        !AtAny({"}}", "%}", "else", "or", "and"});
  if (At("(")) {
    ParseArguments(node);
  } else if (at_value) {
    AddOperand(node, ParsePostfix(ParsePrimary()));
  }
  if (negated) return Around(Expression::Kind::kNot, line, std::move(node));
  return node;
}

void ExpressionParser::ParseArguments(Expression& call) {
  Expect("(");
  while (HasElement(")", call.operands.size() == 1)) {
    const int line = Peek().line;
    if (AtAny({"*", "**"})) FailAt(line, "unpacking arguments with * or ** is not supported");
    if (call.operands.size() > kMaxArguments) FailAt(line, "more than {} arguments", kMaxArguments);
    if (At("=", 1)) {
      call.labels.push_back(ExpectName());
      Next();
    } else if (!call.labels.empty()) {
      FailAt(line, "an argument without a name follows a named one");
    }
    AddOperand(call, ParseExpression());
  }
}

}  // namespace longhaul::jinja
