#include "engine/model/config_object.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "io/json.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

using nlohmann::ordered_json;

bool InRange(const ordered_json& value, double min, double max) {
  return value.is_number() && value.get<double>() >= min && value.get<double>() <= max;
}

// Scripts that edit a configuration leave lengths such as 131072.0.
bool IsWholeInRange(const ordered_json& value, int64_t min, int64_t max) {
  return InRange(value, static_cast<double>(min), static_cast<double>(max)) &&
         std::trunc(value.get<double>()) == value.get<double>();
}

std::span<const ordered_json> AsList(const ordered_json* value) {
  if (value == nullptr) return {};
  if (value->is_array()) return value->get_ref<const ordered_json::array_t&>();
  return {value, 1};
}

// The library would write a number that is not finite as null.
std::string Spell(const ordered_json& value) {
  if (!value.is_number_float() || std::isfinite(value.get<double>())) {
    return value.dump(-1, ' ', /*ensure_ascii=*/true);
  }
  if (std::isnan(value.get<double>())) return "NaN";
  return value.get<double>() > 0 ? "Infinity" : "-Infinity";
}

// Short and printable, whatever the file holds.
std::string Describe(const ordered_json& value) {
  constexpr size_t kMaxLength = 80;
  if (value.is_object()) return "an object";
  if (value.is_array() && std::any_of(value.begin(), value.end(),
                                      [](const auto& item) { return item.is_structured(); })) {
    return "a nested list";
  }
  std::string text;
  for (const ordered_json& item : AsList(&value)) text += (text.empty() ? "" : ",") + Spell(item);
  if (value.is_array()) text = "[" + text + "]";
  return text.size() <= kMaxLength ? text : text.substr(0, kMaxLength) + "...";
}

}  // namespace

ConfigObject::ConfigObject(std::shared_ptr<const Json> object, std::string prefix)
    : object_(std::move(object)), prefix_(std::move(prefix)) {}

ConfigObject ConfigObject::Parse(std::string_view json, const std::string& name) {
  auto root = std::make_shared<const Json>(ParseJson(json, name));
  if (!root->is_object()) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} holds {}, but it must hold a JSON object", name, Describe(*root)));
  }
  return {std::move(root), name + ": "};
}

const ConfigObject::Json* ConfigObject::Find(std::string_view key) const {
  const auto found = object_->find(std::string(key));
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

bool ConfigObject::Has(std::string_view key) const { return Find(key) != nullptr; }

bool ConfigObject::IsNull(std::string_view key) const {
  return !Has(key) && object_->contains(std::string(key));
}

bool ConfigObject::IsObject(std::string_view key) const {
  const Json* value = Find(key);
  return value != nullptr && value->is_object();
}

std::optional<bool> ConfigObject::Bool(std::string_view key) const {
  const Json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) Reject(key, "it must be true or false");
  return value->get<bool>();
}

std::optional<int64_t> ConfigObject::Integer(std::string_view key, int64_t min, int64_t max) const {
  const Json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!IsWholeInRange(*value, min, max)) {
    Reject(key, fmt::format("it must be a whole number from {} to {}", min, max));
  }
  return value->get<int64_t>();
}

std::optional<double> ConfigObject::Number(std::string_view key, double min, double max) const {
  const Json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!InRange(*value, min, max)) {
    Reject(key, fmt::format("it must be a number from {:g} to {:g}", min, max));
  }
  return value->get<double>();
}

std::optional<std::string> ConfigObject::String(std::string_view key) const {
  const Json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) Reject(key, "it must be a string");
  return value->get<std::string>();
}

std::optional<ConfigObject> ConfigObject::Object(std::string_view key) const {
  const Json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) Reject(key, "it must be an object");
  if (value->empty()) return std::nullopt;
  return ConfigObject(std::shared_ptr<const Json>(object_, value),
                      fmt::format("{}{}.", prefix_, key));
}

std::vector<int64_t> ConfigObject::Integers(std::string_view key, int64_t min, int64_t max) const {
  std::vector<int64_t> integers;
  for (const Json& item : AsList(Find(key))) {
    if (!IsWholeInRange(item, min, max)) {
      Reject(key, fmt::format("it must hold whole numbers from {} to {}", min, max));
    }
    integers.push_back(item.get<int64_t>());
  }
  return integers;
}

std::vector<double> ConfigObject::Numbers(std::string_view key, double min, double max) const {
  std::vector<double> numbers;
  for (const Json& item : AsList(Find(key))) {
    if (!InRange(item, min, max)) Reject(key, fmt::format("each must be from {} to {}", min, max));
    numbers.push_back(item.get<double>());
  }
  return numbers;
}

std::vector<std::string> ConfigObject::Strings(std::string_view key) const {
  std::vector<std::string> strings;
  for (const Json& item : AsList(Find(key))) {
    if (!item.is_string()) Reject(key, "it must hold strings");
    strings.push_back(item.get<std::string>());
  }
  return strings;
}

void ConfigObject::Reject(std::string_view key, std::string_view reason) const {
  const Json* value = Find(key);
  throw Error(ErrorCode::kBadInput,
              fmt::format("{}{} is {}, but {}", prefix_, key,
                          value == nullptr ? "not set" : Describe(*value), reason));
}

}  // namespace longhaul
