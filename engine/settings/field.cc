#include "engine/settings/field.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "engine/common/gpu_ordinals.h"
#include "engine/common/utf8.h"
#include "engine/settings/capacity.h"
#include "io/strings.h"
#include "io/system.h"

namespace longhaul {
namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 50;

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 80;
  const bool cut = text.size() > kLongest;
  std::string bytes(text.substr(0, kLongest));
  std::string quoted = "\"";
  for (const char c : TakeUtf8(bytes, !cut)) {
    if (c == '"' || c == '\\') quoted += '\\';
    if (static_cast<unsigned char>(c) < 0x20) {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + (cut ? "...\"" : "\"");
}

// "a", "a or b", "a, b or c".
std::string AnyOf(const std::vector<std::string>& names) {
  if (names.size() == 1) return names[0];
  return fmt::format("{} or {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

std::string CountRange(int64_t low, int64_t high) {
  return fmt::format("a whole number from {} to {}", low,
                     high == kMaxCount ? "2^40" : std::to_string(high));
}

template <typename T>
bool StoreIfHeld(const SettingValue& value, T& member) {
  const T* held = std::get_if<T>(&value);
  if (held != nullptr) member = *held;
  return held != nullptr;
}

// A field for a member that has one of SettingValue's types, with every value valid.
template <typename T>
Field PlainField(T& member, const std::string& accepts) {
  return {.accepts = accepts,
          .store = [&member](const SettingValue& value) { return StoreIfHeld(value, member); },
          .valid = [] { return true; },
          .show = [&member] { return ShowValue(member); }};
}

template <typename Path>
Field PathField(Path& member, const std::string& accepts) {
  return {.accepts = accepts,
          .store =
              [&member](const SettingValue& value) {
                const auto* text = std::get_if<std::string>(&value);
                if (text != nullptr) member = ExpandUser(*text).string();
                return text != nullptr;
              },
          .valid = [&member] { return std::string{member}.find('\0') == std::string::npos; },
          .show = [&member] { return Quote(std::string{member}); }};
}

Field ListField(std::vector<std::string>& member, const std::string& accepts) {
  Field field = PlainField(member, accepts);
  field.store = [&member](const SettingValue& value) {
    const auto* text = std::get_if<std::string>(&value);
    if (text != nullptr) member = {*text};
    return text != nullptr || StoreIfHeld(value, member);
  };
  return field;
}

template <typename Number>
Field WithAuto(Number& member, Number automatic, Field field) {
  return {.accepts = AnyOf({Quote("auto"), field.accepts}),
          .store =
              [=, &member, store = std::move(field.store)](const SettingValue& value) {
                if (value != SettingValue(std::string("auto"))) {
                  return value != SettingValue(automatic) && store(value);
                }
                member = automatic;
                return true;
              },
          .valid = [=, &member,
                    valid = std::move(field.valid)] { return member == automatic || valid(); },
          .show =
              [=, &member, show = std::move(field.show)] {
                return member == automatic ? Quote("auto") : show();
              }};
}

}  // namespace

std::string ShowValue(const SettingValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* count = std::get_if<int64_t>(&value)) return std::to_string(*count);
  if (const auto* text = std::get_if<std::string>(&value)) return Quote(*text);
  if (const auto* real = std::get_if<double>(&value)) {
    const std::string text = fmt::format("{}", *real);
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
    std::vector<std::string> items(list->size());
    std::transform(list->begin(), list->end(), items.begin(), Quote);
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  return "a table, a date or a list of other than strings";
}

Field FlagField(bool& member) { return PlainField(member, "true or false"); }

Field CountField(int64_t& member, int64_t low, int64_t high) {
  Field field = PlainField(member, CountRange(low, high));
  field.valid = [&member, low, high] { return member >= low && member <= high; };
  return field;
}

Field CountChoiceField(int64_t& member, const std::vector<int64_t>& choices) {
  std::vector<std::string> names(choices.size());
  std::transform(choices.begin(), choices.end(), names.begin(), ShowValue);
  Field field = PlainField(member, AnyOf(names));
  field.valid = [&member, choices] {
    return std::find(choices.begin(), choices.end(), member) != choices.end();
  };
  return field;
}

Field ExactTokensField(int64_t& member) {
  using Word = std::pair<std::string_view, int64_t>;
  static constexpr std::array kWords = {Word{"auto", AttentionSettings::kAuto},
                                        Word{"trained", AttentionSettings::kTrained},
                                        Word{"all", AttentionSettings::kAll}};
  const auto word_for = [](int64_t value) {
    return std::ranges::find(kWords, value, &Word::second);
  };
  return {
      .accepts = AnyOf({Quote("auto"), Quote("trained"), Quote("all"), CountRange(0, kMaxCount)}),
      .store =
          [&member](const SettingValue& value) {
            for (const auto& [word, number] : kWords) {
              // The numbers that stand for the words are not for users to write.
              if (value == SettingValue(number)) return false;
              if (value != SettingValue(std::string(word))) continue;
              member = number;
              return true;
            }
            return StoreIfHeld(value, member);
          },
      .valid =
          [=, &member] {
            return word_for(member) != kWords.end() || (member >= 0 && member <= kMaxCount);
          },
      .show =
          [=, &member] {
            const auto* word = word_for(member);
            return word != kWords.end() ? Quote(word->first) : std::to_string(member);
          }};
}

Field SeedField(uint64_t& member) {
  return {.accepts = "a whole number from 0 to 2^64 - 1",
          .store =
              [&member](const SettingValue& value) {
                // TOML's integers end at 2^63, so a larger seed comes as a string.
                const auto* text = std::get_if<std::string>(&value);
                const auto seed = ParseNumber<uint64_t>(text != nullptr ? *text : ShowValue(value));
                if (seed) member = *seed;
                return seed.has_value();
              },
          .valid = [] { return true; },
          .show = [&member] { return std::to_string(member); }};
}

Field RealField(double& member, double low, double high, Ends ends) {
  const bool with_low = ends != Ends::kHighOnly;
  const bool with_high = ends != Ends::kLowOnly;
  Field field = PlainField(member, fmt::format("a number {} {} {} {}", with_low ? "from" : "above",
                                               low, with_high ? "up to" : "to below", high));
  field.store = [&member](const SettingValue& value) {
    const auto* whole = std::get_if<int64_t>(&value);
    if (whole != nullptr) member = static_cast<double>(*whole);
    return whole != nullptr || StoreIfHeld(value, member);
  };
  field.valid = [=, &member] {
    return (with_low ? member >= low : member > low) &&
           (with_high ? member <= high : member < high);
  };
  return field;
}

Field OrAuto(double& member, Field field) {
  return WithAuto(member, SamplingSettings::kAuto, std::move(field));
}

Field OrAuto(int64_t& member, Field field) {
  return WithAuto(member, SamplingSettings::kAutoCount, std::move(field));
}

Field ChoiceField(std::string& member, const std::vector<std::string_view>& choices) {
  std::vector<std::string> names(choices.size());
  std::transform(choices.begin(), choices.end(), names.begin(), Quote);
  Field field = PlainField(member, AnyOf(names));
  field.valid = [&member, choices] {
    return std::find(choices.begin(), choices.end(), member) != choices.end();
  };
  return field;
}

Field TextField(std::string& member) { return PlainField(member, "a string"); }

Field DeviceField(std::string& member) {
  Field field = ChoiceField(member, {"auto", "cpu", "cuda", "cuda:N"});
  field.accepts += R"(, or different GPUs as in "cuda:0,1")";
  field.valid = [&member] { return member == "cpu" || GpuOrdinalsOf(member); };
  return field;
}

Field ModelPathField(std::string& member) {
  return PathField(member, "a folder, a GGUF file or a Hugging Face id");
}

Field SearchModelField(std::string& member) {
  Field field = PathField(member, R"("auto", "off", a folder or a Hugging Face id)");
  field.valid = [&member, valid = field.valid] { return !member.empty() && valid(); };
  return field;
}

Field FolderField(std::filesystem::path& member) { return PathField(member, "a folder"); }

Field CapacityField(Capacity& member, bool zero_allowed) {
  return {.accepts = fmt::format(R"("auto" or a size such as "6GiB", "80%" or "40 blocks", {})",
                                 zero_allowed ? "or 0" : "above 0"),
          .store =
              [&member](const SettingValue& value) {
                const auto* text = std::get_if<std::string>(&value);
                const std::optional<Capacity> capacity =
                    ParseCapacity(text != nullptr ? *text : ShowValue(value));
                if (capacity) member = *capacity;
                return capacity.has_value();
              },
          .valid =
              [&member, zero_allowed] {
                if (member.unit == Capacity::Unit::kAuto) return true;
                int64_t most = kMaxBytes;
                if (member.unit == Capacity::Unit::kPercent) most = 100;
                if (member.unit == Capacity::Unit::kBlocks) most = kMaxCount;
                return member.amount >= (zero_allowed ? 0 : 1) && member.amount <= most;
              },
          .show = [&member] { return Quote(FormatCapacity(member)); }};
}

Field TextListField(std::vector<std::string>& member) {
  Field field = ListField(member, "a list of UTF-8 strings, none empty");
  field.valid = [&member] {
    return std::all_of(member.begin(), member.end(),
                       [](const std::string& text) { return !text.empty() && IsUtf8(text); });
  };
  return field;
}

Field ModelListField(std::vector<std::string>& member) {
  Field field = ListField(member, "a list of folders or Hugging Face ids");
  field.store = [&member, store = field.store](const SettingValue& value) {
    if (!store(value)) return false;
    for (std::string& path : member) path = ExpandUser(path).string();
    return true;
  };
  field.valid = [&member] {
    return std::all_of(member.begin(), member.end(), [](const std::string& path) {
      return !path.empty() && path.find('\0') == std::string::npos;
    });
  };
  return field;
}

}  // namespace longhaul
