#include "engine/prompt/template/evaluator.h"

#include <memory>
#include <utility>

#include "engine/prompt/template/operators.h"
#include "engine/prompt/template/printing.h"
#include "engine/prompt/template/sequences.h"

namespace longhaul::jinja {
namespace {

// The template, each turn of a loop, each macro call and each set, filter or with block has a
// scope; `if` has none. Assignment always binds in the innermost.
struct Scope {
  std::shared_ptr<Scope> parent;
  Variables variables;
};
using ScopePtr = std::shared_ptr<Scope>;

ScopePtr Inside(const ScopePtr& parent) { return std::make_shared<Scope>(Scope{parent, {}}); }

enum class Flow { kNext, kBreak, kContinue };

class Evaluator {
 public:
  explicit Evaluator(Runtime& runtime) : runtime_(runtime), budget_(runtime.budget) {}

  // After a throw, the line of the innermost statement or expression that was running.
  int line() const { return line_; }

  Flow Run(const Body& body, const ScopePtr& scope, Text& out) {
    const Descent descent(depth_, kMaxEvaluationDepth, line_);
    const int outer_line = line_;
    Flow flow = Flow::kNext;
    for (const Statement& statement : body) {
      line_ = statement.line;
      budget_.Step();
      flow = Run(statement, scope, out);
      if (flow != Flow::kNext) break;
    }
    line_ = outer_line;
    return flow;
  }

 private:
  Flow Run(const Statement& node, const ScopePtr& scope, Text& out) {
    using Kind = Statement::Kind;
    switch (node.kind) {
      case Kind::kOutput:
        out.Append(ToText(Eval(node.expressions[0], *scope), budget_), budget_);
        break;
      case Kind::kIf:
        for (size_t i = 0; i < node.bodies.size(); ++i) {
          if (Eval(node.expressions[i], *scope).IsTrue()) return Run(node.bodies[i], scope, out);
        }
        break;
      case Kind::kFor:
        return RunFor(node, scope, out);
      case Kind::kSet:
        Assign(node.expressions[0], Eval(node.expressions[1], *scope), *scope);
        break;
      case Kind::kSetBlock:
      case Kind::kFilterBlock:
        return RunCapturing(node, scope, out);
      case Kind::kMacro:
        DefineMacro(node, scope);
        break;
      case Kind::kWith:
        return RunWith(node, scope, out);
      case Kind::kBreak:
        return Flow::kBreak;
      case Kind::kContinue:
        return Flow::kContinue;
    }
    return Flow::kNext;
  }

  std::shared_ptr<const List> LoopItems(const Statement& node, const ScopePtr& scope) {
    auto items = Iterate(Eval(node.expressions[1], *scope), budget_);
    if (node.expressions.size() < 3) return items;
    Scope inner{scope, {}};
    List kept(budget_);
    for (const Value& item : *items) {
      Assign(node.expressions[0], item, inner);
      if (Eval(node.expressions[2], inner).IsTrue()) kept.Add(item);
    }
    return std::make_shared<const List>(std::move(kept));
  }

  Flow RunFor(const Statement& node, const ScopePtr& scope, Text& out) {
    const auto items = LoopItems(node, scope);
    // Jinja runs `else` unless some turn reached the end of the body.
    bool completed_a_turn = false;
    for (int64_t i = 0; i < items->size(); ++i) {
      budget_.Step();
      const ScopePtr inner = Inside(scope);
      inner->variables["loop"] = Loop{items, i};
      Assign(node.expressions[0], (*items)[i], *inner);
      const Flow flow = Run(node.bodies[0], inner, out);
      if (flow == Flow::kBreak) break;
      completed_a_turn |= flow == Flow::kNext;
    }
    if (completed_a_turn || node.bodies.size() < 2) return Flow::kNext;
    return Run(node.bodies[1], Inside(scope), out);
  }

  Flow RunCapturing(const Statement& node, const ScopePtr& scope, Text& out) {
    const ScopePtr inner = Inside(scope);
    Text captured;
    const Flow flow = Run(node.bodies[0], inner, captured);
    if (flow != Flow::kNext) return flow;
    inner->variables[kBlockText] = std::move(captured);
    const Value filtered = Eval(node.expressions.back(), *inner);
    if (node.kind == Statement::Kind::kSetBlock) {
      Assign(node.expressions[0], filtered, *scope);
    } else {
      out.Append(filtered.text(), budget_);
    }
    return Flow::kNext;
  }

  Flow RunWith(const Statement& node, const ScopePtr& scope, Text& out) {
    const ScopePtr inner = Inside(scope);
    for (size_t i = 0; i < node.expressions.size(); i += 2) {
      Assign(node.expressions[i], Eval(node.expressions[i + 1], *scope), *inner);
    }
    return Run(node.bodies[0], inner, out);
  }

  void DefineMacro(const Statement& node, const ScopePtr& scope) {
    // Weak, since the scope holds the macro.
    const auto call = [this, &node, home = std::weak_ptr(scope)](Arguments& arguments) {
      return CallMacro(node, home.lock(), arguments);
    };
    budget_.Scan(std::ssize(node.names[0]));
    scope->variables[node.names[0]] = Function{node.names[0], call};
  }

  Value CallMacro(const Statement& node, const ScopePtr& home, Arguments& arguments) {
    if (!home) Fail("calling '{}' after its block has ended is not supported", node.names[0]);
    const ScopePtr scope = Inside(home);
    const size_t first_default = node.names.size() - node.expressions.size();
    for (size_t i = 1; i < node.names.size(); ++i) {
      budget_.Scan(std::ssize(node.names[i]));
      std::optional<Value> value = arguments.Optional(node.names[i]);
      if (!value && i >= first_default) value = Eval(node.expressions[i - first_default], *scope);
      scope->variables[node.names[i]] = value ? *value : Undefined{Text(node.names[i])};
    }
    arguments.CheckAllTaken(node.names[0]);
    Text out;
    Run(node.bodies[0], scope, out);
    return out;
  }

  void Assign(const Expression& target, const Value& value, Scope& scope) {
    budget_.Scan(std::ssize(target.name));
    if (target.kind == Expression::Kind::kVariable) {
      scope.variables[target.name] = value;
    } else if (target.kind == Expression::Kind::kAttribute) {
      Eval(target.operands[0], scope).members().Set(target.constant, value);
    } else {
      const auto items = Iterate(value, budget_);
      if (items->size() != std::ssize(target.operands)) {
        Fail("can't unpack {} values into {} names", items->size(), target.operands.size());
      }
      for (int64_t i = 0; i < items->size(); ++i) Assign(target.operands[i], (*items)[i], scope);
    }
  }

  Value Eval(const Expression& node, const Scope& scope) {
    const Descent descent(depth_, kMaxEvaluationDepth, node.line);
    const int outer_line = std::exchange(line_, node.line);
    budget_.Step();
    Value value = EvalLazily(node, scope);
    line_ = outer_line;
    return value;
  }

  // The kinds that choose which operands to evaluate.
  Value EvalLazily(const Expression& node, const Scope& scope) {
    using Kind = Expression::Kind;
    const auto operand = [&](size_t i) { return Eval(node.operands[i], scope); };
    switch (node.kind) {
      case Kind::kConstant:
        return node.constant;
      case Kind::kVariable:
        return LookUp(node, scope);
      case Kind::kAnd:
      case Kind::kOr: {
        Value left = operand(0);
        return left.IsTrue() == (node.kind == Kind::kOr) ? left : operand(1);
      }
      case Kind::kConditional:
        return operand(operand(1).IsTrue() ? 0 : 2);
      case Kind::kComparison: {
        Value left = operand(0);
        for (size_t i = 0; i < node.labels.size(); ++i) {
          Value right = operand(i + 1);
          if (!Compare(node.labels[i], left, right, budget_)) return false;
          left = std::move(right);
        }
        return true;
      }
      default: {
        std::vector<Value> operands;
        operands.reserve(node.operands.size());
        for (size_t i = 0; i < node.operands.size(); ++i) operands.push_back(operand(i));
        return Apply(node, operands);
      }
    }
  }

  Value Apply(const Expression& node, const std::vector<Value>& operands) {
    using Kind = Expression::Kind;
    switch (node.kind) {
      case Kind::kAttribute:
        return GetAttribute(operands[0], node.constant.text(), budget_);
      case Kind::kItem:
        return GetItem(operands[0], operands[1], budget_);
      case Kind::kSlice:
        return Slice(operands[0], operands[1], operands[2], operands[3], budget_);
      case Kind::kCall:
        return Call(node, operands);
      case Kind::kFilter:
        return ApplyFilter(node.name, operands[0], ArgumentsOf(node, operands), budget_);
      case Kind::kTest:
        return ApplyTest(node.name, operands[0], ArgumentsOf(node, operands), budget_);
      case Kind::kNot:
        return !operands[0].IsTrue();
      case Kind::kSign:
        return ApplySign(node.name, operands[0]);
      case Kind::kBinary:
        return Calculate(node.name, operands[0], operands[1], budget_);
      default:
        return Collect(node.kind, operands);
    }
  }

  Value Collect(Expression::Kind kind, const std::vector<Value>& operands) {
    if (kind == Expression::Kind::kDict) {
      Dict dict(budget_);
      for (size_t i = 0; i < operands.size(); i += 2) dict.Set(operands[i], operands[i + 1]);
      return dict;
    }
    List list(budget_, kind == Expression::Kind::kTuple ? List::Kind::kTuple : List::Kind::kList);
    for (const Value& item : operands) list.Add(item);
    return list;
  }

  static Arguments ArgumentsOf(const Expression& node, const std::vector<Value>& operands) {
    const auto first_named = operands.end() - std::ssize(node.labels);
    std::vector<Arguments::Named> named;
    named.reserve(node.labels.size());
    for (int64_t i = 0; i < std::ssize(node.labels); ++i) {
      named.push_back({node.labels[i], first_named[i]});
    }
    return {{operands.begin() + 1, first_named}, std::move(named)};
  }

  static Value Call(const Expression& node, const std::vector<Value>& operands) {
    const Expression& callee = node.operands[0];
    if (operands[0].is_undefined() && callee.kind == Expression::Kind::kAttribute) {
      Fail("the method '{}' is not supported on this value", callee.constant.text().view());
    }
    const Function& function = operands[0].function();
    Arguments arguments = ArgumentsOf(node, operands);
    Value result = function.call(arguments);
    arguments.CheckAllTaken(function.name);
    return result;
  }

  Value LookUp(const Expression& variable, const Scope& scope) {
    for (const Scope* in = &scope; in != nullptr; in = in->parent.get()) {
      budget_.Step(std::ssize(variable.name) / 32);
      const auto found = in->variables.find(variable.name);
      if (found != in->variables.end()) return found->second;
    }
    return FindGlobal(variable.name, runtime_).value_or(Undefined{variable.constant.text()});
  }

  Runtime& runtime_;
  Budget& budget_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

Text Evaluate(const Body& body, Variables variables, Runtime& runtime) {
  Evaluator evaluator(runtime);
  Text out;
  try {
    evaluator.Run(body, std::make_shared<Scope>(Scope{nullptr, std::move(variables)}), out);
  } catch (Fault& fault) {
    if (fault.line == 0) fault.line = evaluator.line();
    throw;
  }
  return out;
}

}  // namespace longhaul::jinja
