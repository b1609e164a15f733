#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/prompt/template/value.h"

namespace longhaul::jinja {

// The arguments of one call. The callee takes its parameters in the order of its signature, one a
// statement, and each is matched by position or by name. The caller then checks that none is left.
class Arguments {
 public:
  struct Named {
    std::string_view name;
    Value value;
  };

  Arguments() = default;
  Arguments(std::vector<Value> positional, std::vector<Named> named)
      : positional_(std::move(positional)), named_(std::move(named)) {}

  std::optional<Value> Optional(std::string_view name);
  Value Optional(std::string_view name, const Value& fallback);
  Value Required(std::string_view name);

  // Matches by name only.
  std::optional<Value> Keyword(std::string_view name);

  // Python's *args and **kwargs.
  std::vector<Value> TakePositional();
  std::vector<Named> TakeNamed();

  void CheckAllTaken(std::string_view callee) const;

 private:
  std::vector<Value> positional_;
  std::vector<Named> named_;
};

}  // namespace longhaul::jinja
