#include "engine/prompt/template/arguments.h"

namespace longhaul::jinja {

std::optional<Value> Arguments::Optional(std::string_view name) {
  if (positional_.empty()) return Keyword(name);
  Value value = std::move(positional_.front());
  positional_.erase(positional_.begin());
  return value;
}

Value Arguments::Optional(std::string_view name, const Value& fallback) {
  return Optional(name).value_or(fallback);
}

Value Arguments::Required(std::string_view name) {
  std::optional<Value> value = Optional(name);
  if (!value) Fail("the argument '{}' is missing", name);
  return *std::move(value);
}

std::optional<Value> Arguments::Keyword(std::string_view name) {
  for (auto it = named_.begin(); it != named_.end(); ++it) {
    if (it->name != name) continue;
    Value value = std::move(it->value);
    named_.erase(it);
    return value;
  }
  return std::nullopt;
}

std::vector<Value> Arguments::TakePositional() { return std::exchange(positional_, {}); }

std::vector<Arguments::Named> Arguments::TakeNamed() { return std::exchange(named_, {}); }

void Arguments::CheckAllTaken(std::string_view callee) const {
  if (!positional_.empty()) Fail("too many arguments for '{}'", callee);
  if (!named_.empty()) Fail("unexpected argument '{}' for '{}'", named_.front().name, callee);
}

}  // namespace longhaul::jinja
