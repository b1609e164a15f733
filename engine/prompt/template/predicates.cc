// Jinja's tests: what follows `is`.
#include <array>

#include "engine/prompt/template/builtins.h"
#include "engine/prompt/template/operators.h"
#include "engine/prompt/template/printing.h"
#include "engine/prompt/template/strings.h"

namespace longhaul::jinja {
namespace {

using Type = Value::Type;

struct Comparison {
  std::string_view name;
  std::string_view op;
};

constexpr auto kComparisons = std::to_array<Comparison>({
    {"eq", "=="},
    {"equalto", "=="},
    {"ne", "!="},
    {"lt", "<"},
    {"lessthan", "<"},
    {"le", "<="},
    {"gt", ">"},
    {"greaterthan", ">"},
    {"ge", ">="},
    {"in", "in"},
});

std::optional<bool> TestType(std::string_view name, const Value& value) {
  const Type type = value.type();
  // Python's Undefined has a length, can be iterated over, and looks callable.
  const bool iterable = value.is_text() || value.is_list() || value.is_dict() ||
                        value.is_undefined() || type == Type::kLoop;
  if (name == "defined") return !value.is_undefined();
  if (name == "undefined") return value.is_undefined();
  if (name == "none") return value.is_none();
  if (name == "boolean") return type == Type::kBool;
  if (name == "true") return type == Type::kBool && value.IsTrue();
  if (name == "false") return type == Type::kBool && !value.IsTrue();
  if (name == "integer") return type == Type::kInteger;
  if (name == "float") return type == Type::kFloat;
  if (name == "number") return value.is_number();
  if (name == "string") return value.is_text();
  if (name == "mapping") return value.is_dict();
  if (name == "iterable") return iterable;
  if (name == "callable") return type == Type::kFunction || value.is_undefined();
  if (name == "sequence") {
    return value.is_list() ? value.list().kind() != List::Kind::kIterator
                           : iterable && type != Type::kLoop;
  }
  return std::nullopt;
}

// Whether the text has letters, all in one case.
bool IsInCase(const Text& text, Case wanted, Budget& budget) {
  const Case other = wanted == Case::kLower ? Case::kUpper : Case::kLower;
  return ChangeCase(text, wanted, budget).view() == text.view() &&
         ChangeCase(text, other, budget).view() != text.view();
}

bool Test(std::string_view name, const Value& value, Arguments& arguments, Budget& budget) {
  if (const std::optional<bool> result = TestType(name, value)) return *result;
  for (const Comparison& comparison : kComparisons) {
    if (name != comparison.name && name != comparison.op) continue;
    return Compare(comparison.op, value, arguments.Required("other"), budget);
  }
  const auto leaves = [&](const Value& divisor, int64_t remainder) {
    return Equal(Calculate("%", value, divisor, budget), remainder, budget);
  };
  if (name == "odd") return leaves(int64_t{2}, 1);
  if (name == "even") return leaves(int64_t{2}, 0);
  if (name == "divisibleby") return leaves(arguments.Required("num"), 0);
  if (name == "lower") return IsInCase(ToText(value, budget), Case::kLower, budget);
  if (name == "upper") return IsInCase(ToText(value, budget), Case::kUpper, budget);
  if (name == "sameas") {
    const Value other = arguments.Required("other");
    if (!other.is_none() && other.type() != Type::kBool) {
      Fail("'sameas' is supported only with true, false and none");
    }
    return value.type() == other.type() && Equal(value, other, budget);
  }
  Fail("the test '{:.100}' is not supported", name);
}

}  // namespace

bool ApplyTest(std::string_view name, const Value& subject, Arguments arguments, Budget& budget) {
  const bool result = Test(name, subject, arguments, budget);
  arguments.CheckAllTaken(name);
  return result;
}

}  // namespace longhaul::jinja
