// The tree of a parsed template.
#pragma once

#include <string>
#include <vector>

#include "engine/prompt/template/value.h"

namespace longhaul::jinja {

struct Expression {
  enum class Kind {
    kConstant,     // `constant`
    kVariable,     // `name`, which `constant` holds too
    kList,         // [operands...]
    kTuple,        // (operands...)
    kDict,         // {operands[0]: operands[1], ...}
    kAttribute,    // operands[0].name, with the name in `constant`
    kItem,         // operands[0][operands[1]]
    kSlice,        // operands[0][operands[1]:operands[2]:operands[3]]
    kCall,         // operands[0](operands[1], ...), the last of which are named by `labels`
    kFilter,       // operands[0] | name(operands[1], ...), likewise
    kTest,         // operands[0] is name(operands[1], ...), likewise
    kNot,          // not operands[0]
    kAnd,          // operands[0] and operands[1]
    kOr,           // operands[0] or operands[1]
    kSign,         // name operands[0]
    kBinary,       // operands[0] name operands[1]
    kComparison,   // operands[0] labels[0] operands[1] labels[1] operands[2] ...
    kConditional,  // operands[0] if operands[1] else operands[2]
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  int height = 1;
  std::string name;
  Value constant;
  std::vector<Expression> operands;
  std::vector<std::string> labels;
};

// The variable from which the filters of a set or filter block read its text. No template can
// spell it.
inline constexpr const char* kBlockText = "block text";

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  enum class Kind {
    kOutput,       // {{ expressions[0] }}, or plain text
    kIf,           // Runs bodies[i] for the first true expressions[i]. `else` tests a constant.
    kFor,          // for expressions[0] in expressions[1] [if expressions[2]]; bodies[1] is `else`
    kSet,          // set expressions[0] = expressions[1]
    kSetBlock,     // The same, with the text of bodies[0] in kBlockText
    kFilterBlock,  // Outputs expressions[0], with the text of bodies[0] in kBlockText
    kMacro,        // macro names[0](names[1], ...), the last of which default to `expressions`
    kWith,         // with expressions[0] = expressions[1], ...; also `generation`
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kOutput;
  int line = 0;
  std::vector<std::string> names;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
};

}  // namespace longhaul::jinja
