#include "engine/prompt/template/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "engine/prompt/template/printing.h"
#include "engine/prompt/template/sequences.h"
#include "engine/prompt/template/strings.h"

namespace longhaul::jinja {
namespace {

[[noreturn]] void FailOperands(std::string_view op, const Value& a, const Value& b) {
  Fail("can't apply '{}' to {} and {}", op, a.Describe(), b.Describe());
}

bool IsPlainList(const Value& value) { return value.is_list() && !value.list().is_lazy(); }

bool AreListsOfOneKind(const Value& a, const Value& b) {
  return IsPlainList(a) && IsPlainList(b) && a.list().kind() == b.list().kind();
}

int64_t CalculateIntegers(std::string_view op, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflow = false;
  if (op == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == "**") {
    // Past 64, only the exponent's parity matters to the bases that don't overflow.
    result = 1;
    for (int64_t left = std::min(b, 64 + b % 2); left > 0 && !overflow; --left) {
      overflow = __builtin_mul_overflow(result, a, &result);
    }
  } else if (b == -1) {  // Dividing the lowest integer by it would trap.
    overflow = op == "//" && __builtin_sub_overflow(int64_t{0}, a, &result);
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = op == "//" ? a / b - int64_t{rounded_up} : a % b + (rounded_up ? b : 0);
  }
  if (overflow) Fail("{} {} {} doesn't fit in 64 bits", a, op, b);
  return result;
}

double CalculateFloats(std::string_view op, double a, double b) {
  if (op == "+") return a + b;
  if (op == "-") return a - b;
  if (op == "*") return a * b;
  if (op == "/") return a / b;
  if (op == "**") return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == "%" ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value CalculateNumbers(std::string_view op, const Value& a, const Value& b) {
  const bool inverts = op == "**" && b.number() < 0;
  if (((op == "/" || op == "//" || op == "%") && b.number() == 0) || (inverts && a.number() == 0)) {
    Fail("division by zero");
  }
  if (a.is_integer() && b.is_integer() && op != "/" && !inverts) {
    return CalculateIntegers(op, a.integer(), b.integer());
  }
  return CalculateFloats(op, a.number(), b.number());
}

Text Concatenate(Text head, const Text& tail, Budget& budget) {
  head.Append(tail, budget);
  return head;
}

Value Repeat(const Value& sequence, int64_t times, Budget& budget) {
  if (!sequence.IsTrue()) return sequence;
  if (sequence.is_text()) {
    Text out;
    for (int64_t i = 0; i < times; ++i) out.Append(sequence.text(), budget);
    return out;
  }
  List out(budget, sequence.list().kind());
  for (int64_t i = 0; i < times; ++i) {
    for (const Value& item : sequence.list()) out.Add(item);
  }
  return out;
}

std::partial_ordering Order(std::string_view op, const Value& a, const Value& b, Budget& budget) {
  budget.Step();
  if (a.is_integer() && b.is_integer()) return a.integer() <=> b.integer();
  if (a.is_number() && b.is_number()) return a.number() <=> b.number();
  if (a.is_text() && b.is_text()) {
    budget.Scan(std::min(a.text().size(), b.text().size()));
    return a.text().view() <=> b.text().view();
  }
  if (!AreListsOfOneKind(a, b)) FailOperands(op, a, b);
  const List& x = a.list();
  const List& y = b.list();
  for (int64_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    if (!Equal(x[i], y[i], budget)) return Order(op, x[i], y[i], budget);
  }
  return x.size() <=> y.size();
}

bool Contains(const Value& container, const Value& item, Budget& budget) {
  if (container.is_text()) {
    if (!item.is_text()) FailOperands("in", item, container);
    return Find(container.text().view(), item.text().view(), Side::kLeft, budget) >= 0;
  }
  const auto items = Iterate(container, budget);
  return std::any_of(items->begin(), items->end(),
                     [&](const Value& other) { return Equal(item, other, budget); });
}

}  // namespace

Value Calculate(std::string_view op, const Value& a, const Value& b, Budget& budget) {
  if (op == "~") return Concatenate(ToText(a, budget), ToText(b, budget), budget);
  if (a.is_number() && b.is_number()) return CalculateNumbers(op, a, b);
  if (op == "+" && a.is_text() && b.is_text()) return Concatenate(a.text(), b.text(), budget);
  if (op == "+" && AreListsOfOneKind(a, b)) {
    List out(budget, a.list().kind());
    for (const Value& item : a.list()) out.Add(item);
    for (const Value& item : b.list()) out.Add(item);
    return out;
  }
  if (op == "*") {
    if ((a.is_text() || IsPlainList(a)) && b.is_integer()) return Repeat(a, b.integer(), budget);
    if ((b.is_text() || IsPlainList(b)) && a.is_integer()) return Repeat(b, a.integer(), budget);
  }
  if (op == "%" && a.is_text()) {
    const bool is_tuple = b.is_list() && b.list().kind() == List::Kind::kTuple;
    const auto values = is_tuple ? std::vector(b.list().begin(), b.list().end()) : std::vector{b};
    return FormatPercent(a.text(), values, budget);
  }
  FailOperands(op, a, b);
}

Value ApplySign(std::string_view op, const Value& value) {
  if (value.is_integer()) return CalculateIntegers(op, 0, value.integer());
  return op == "-" ? -value.number() : value.number();
}

bool Compare(std::string_view op, const Value& a, const Value& b, Budget& budget) {
  if (op == "==" || op == "!=") return Equal(a, b, budget) == (op == "==");
  if (op == "in" || op == "not in") return Contains(b, a, budget) == (op == "in");
  const std::partial_ordering order = Order(op, a, b, budget);
  if (std::is_eq(order)) return op.ends_with('=');
  return op.starts_with('<') ? std::is_lt(order) : std::is_gt(order);
}

}  // namespace longhaul::jinja
