// Typed access to one JSON object in a model's configuration files.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul {

// A key that is missing or null has no value. One of the wrong type or outside [min, max] throws
// kBadInput with the file, the key and the value.
class ConfigObject {
 public:
  static ConfigObject Parse(std::string_view json, const std::string& name);

  bool Has(std::string_view key) const;
  bool IsNull(std::string_view key) const;  // Written as null, as opposed to missing.
  bool IsObject(std::string_view key) const;

  std::optional<bool> Bool(std::string_view key) const;
  std::optional<int64_t> Integer(std::string_view key, int64_t min, int64_t max) const;
  std::optional<double> Number(std::string_view key, double min, double max) const;
  std::optional<std::string> String(std::string_view key) const;
  std::optional<ConfigObject> Object(std::string_view key) const;  // {} has no value either.

  // A lone value counts as a list of one.
  std::vector<int64_t> Integers(std::string_view key, int64_t min, int64_t max) const;
  std::vector<double> Numbers(std::string_view key, double min, double max) const;
  std::vector<std::string> Strings(std::string_view key) const;

  // Throws "FILE: KEY is VALUE, but `reason`".
  [[noreturn]] void Reject(std::string_view key, std::string_view reason) const;

 private:
  using Json = nlohmann::ordered_json;

  ConfigObject(std::shared_ptr<const Json> object, std::string prefix);

  const Json* Find(std::string_view key) const;

  std::shared_ptr<const Json> object_;  // Keeps the whole document alive.
  std::string prefix_;                  // "FILE: " and the keys above this object.
};

}  // namespace longhaul
