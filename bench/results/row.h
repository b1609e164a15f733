// One line of a results file: named numbers and texts, in order.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace longhaul::bench {

struct Cell {
  template <typename Number>
  requires std::is_arithmetic_v<Number> Cell(std::string name, Number number)
      : name(std::move(name)), value(static_cast<double>(number)) {}
  Cell(std::string name, std::string_view text) : name(std::move(name)), value(std::string(text)) {}

  bool operator==(const Cell&) const = default;

  std::string name;
  std::variant<double, std::string> value;
};

using Row = std::vector<Cell>;

template <typename Type>
const Type* Find(const Row& row, std::string_view name) {
  const auto cell = std::ranges::find(row, name, &Cell::name);
  return cell == row.end() ? nullptr : std::get_if<Type>(&cell->value);
}

// NaN if the row has no such number.
inline double NumberOf(const Row& row, std::string_view name) {
  const auto* number = Find<double>(row, name);
  return number == nullptr ? NAN : *number;
}

// Empty if it has no such text.
inline std::string TextOf(const Row& row, std::string_view name) {
  const auto* text = Find<std::string>(row, name);
  return text == nullptr ? "" : *text;
}

}  // namespace longhaul::bench
