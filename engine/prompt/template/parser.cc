#include "engine/prompt/template/parser.h"

#include <algorithm>
#include <utility>

#include "engine/prompt/template/expression_parser.h"

namespace longhaul::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : in_(Lex(source)) {}

  Body ParseTemplate() {
    Body body;
    while (in_.Peek().kind != Token::Kind::kEnd) body.push_back(ParseStatement());
    return body;
  }

 private:
  Statement ParseStatement() {
    const Token& token = in_.Next();
    Statement node{.kind = Statement::Kind::kOutput, .line = token.line};
    if (token.kind == Token::Kind::kText) {
      node.expressions.push_back(ExpressionParser::Constant(Text(token.text), token.line));
    } else if (token.text == "{{") {
      node.expressions.push_back(in_.ParseTuple());
      in_.Expect("}}");
    } else {
      const Descent descent(depth_, kMaxNesting, token.line);
      ParseTag(node);
      in_.Expect("%}");
    }
    return node;
  }

  // From a tag's name up to the %} of its last closing tag.
  void ParseTag(Statement& node) {
    const std::string tag = in_.ExpectName();
    if (tag == "if") {
      ParseIf(node);
    } else if (tag == "for") {
      ParseFor(node);
    } else if (tag == "set") {
      ParseSet(node);
    } else if (tag == "macro") {
      ParseMacro(node);
    } else if (tag == "with") {
      ParseWith(node);
    } else if (tag == "generation") {
      node.kind = Statement::Kind::kWith;
      ParseFunctionBody(node, tag);
    } else if (tag == "filter") {
      node.kind = Statement::Kind::kFilterBlock;
      node.expressions.push_back(in_.ParseBlockFilters(/*first_is_bare=*/true));
      ParseBody(node, tag);
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) FailAt(node.line, "'{}' is outside a loop", tag);
      node.kind = tag == "break" ? Statement::Kind::kBreak : Statement::Kind::kContinue;
    } else if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      FailAt(node.line, "unexpected '{}'", tag);
    } else {
      FailAt(node.line, "the tag '{}' is not supported", tag);
    }
  }

  // Adds a body to the node. It runs from the end of the current tag to the block's end or one of
  // `middles`, whose name is taken and returned.
  std::string ParseBody(Statement& node, const std::string& tag,
                        std::initializer_list<std::string_view> middles = {}) {
    in_.Accept(":");
    in_.Expect("%}");
    const std::string end = "end" + tag;
    const auto is_next = [&](std::string_view name) { return in_.At("{%") && in_.At(name, 1); };
    Body body;
    while (!is_next(end) && std::none_of(middles.begin(), middles.end(), is_next)) {
      if (in_.Peek().kind == Token::Kind::kEnd) {
        FailAt(node.line, "'{}' is not closed: expected '{}'", tag, end);
      }
      body.push_back(ParseStatement());
    }
    node.bodies.push_back(std::move(body));
    in_.Next();
    return in_.ExpectName();
  }

  // A body that `break` and `continue` can't leave.
  void ParseFunctionBody(Statement& node, const std::string& tag) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    ParseBody(node, tag);
    in_loop_ = was_in_loop;
  }

  void ParseIf(Statement& node) {
    node.kind = Statement::Kind::kIf;
    std::string next;
    do {
      node.expressions.push_back(in_.ParseTuple(/*allow_conditional=*/false));
      next = ParseBody(node, "if", {"elif", "else"});
    } while (next == "elif");
    if (next == "else") {
      node.expressions.push_back(ExpressionParser::Constant(true, node.line));
      ParseBody(node, "if");
    }
  }

  void ParseFor(Statement& node) {
    node.kind = Statement::Kind::kFor;
    node.expressions.push_back(in_.ParseTarget());
    in_.Expect("in");
    node.expressions.push_back(in_.ParseTuple(/*allow_conditional=*/false));
    if (in_.Accept("if")) node.expressions.push_back(in_.ParseExpression());
    if (in_.At("recursive")) FailAt(node.line, "recursive loops are not supported");
    const bool was_in_loop = std::exchange(in_loop_, true);
    const std::string next = ParseBody(node, "for", {"else"});
    in_loop_ = was_in_loop;
    if (next == "else") ParseBody(node, "for");
  }

  void ParseSet(Statement& node) {
    node.expressions.push_back(in_.ParseTarget());
    if (in_.Accept("=")) {
      node.kind = Statement::Kind::kSet;
      node.expressions.push_back(in_.ParseTuple());
    } else {
      node.kind = Statement::Kind::kSetBlock;
      node.expressions.push_back(in_.ParseBlockFilters(/*first_is_bare=*/false));
      ParseBody(node, "set");
    }
  }

  void ParseMacro(Statement& node) {
    node.kind = Statement::Kind::kMacro;
    node.names.push_back(in_.ExpectName());
    in_.Expect("(");
    while (!in_.Accept(")")) {
      if (node.names.size() > 1) in_.Expect(",");
      node.names.push_back(in_.ExpectName());
      if (in_.Accept("=")) {
        node.expressions.push_back(in_.ParseExpression());
      } else if (!node.expressions.empty()) {
        FailAt(node.line, "the parameter '{}' needs a default", node.names.back());
      }
    }
    ParseFunctionBody(node, "macro");
  }

  void ParseWith(Statement& node) {
    node.kind = Statement::Kind::kWith;
    while (!in_.At("%}")) {
      if (!node.expressions.empty()) in_.Expect(",");
      node.expressions.push_back(in_.ParseTarget());
      in_.Expect("=");
      node.expressions.push_back(in_.ParseExpression());
    }
    ParseBody(node, "with");
  }

  ExpressionParser in_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Body Parse(std::string_view source) { return StatementParser(source).ParseTemplate(); }

}  // namespace longhaul::jinja
