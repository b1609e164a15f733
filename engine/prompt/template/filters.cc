// The filters of strings, numbers and single values.
#include <cmath>

#include "engine/prompt/template/builtins.h"
#include "engine/prompt/template/operators.h"
#include "engine/prompt/template/printing.h"
#include "engine/prompt/template/sequences.h"
#include "engine/prompt/template/strings.h"
#include "io/strings.h"

namespace longhaul::jinja {
namespace {

// A string, or a number of spaces.
Text Indentation(const Value& width, Budget& budget) {
  return width.is_text() ? width.text() : Calculate("*", Text(" "), width.integer(), budget).text();
}

Value Default(const Value& subject, Arguments& arguments) {
  const Value fallback = arguments.Optional("default_value", Text());
  const bool if_false = arguments.Optional("boolean", false).IsTrue();
  return subject.is_undefined() || (if_false && !subject.IsTrue()) ? fallback : subject;
}

// The signature is that of `transformers`, which replaces Jinja's filter with json.dumps.
Text JsonFilter(const Value& subject, Arguments& arguments, Budget& budget) {
  JsonStyle style;
  style.ensure_ascii = arguments.Optional("ensure_ascii", false).IsTrue();
  const Value indent = arguments.Optional("indent", None{});
  const Value separators = arguments.Optional("separators", None{});
  style.sort_keys = arguments.Optional("sort_keys", false).IsTrue();
  if (!indent.is_none()) style.indent = Indentation(indent, budget);
  if (separators.is_none()) {
    style.item_separator = Text(style.indent ? "," : ", ");
    style.key_separator = Text(": ");
  } else {
    if (separators.list().size() != 2) Fail("'separators' must be two strings");
    style.item_separator = separators.list()[0].text();
    style.key_separator = separators.list()[1].text();
  }
  return ToJson(subject, style, budget);
}

Text Indent(Text text, Arguments& arguments, Budget& budget) {
  const Text indentation = Indentation(arguments.Optional("width", int64_t{4}), budget);
  const bool first = arguments.Optional("first", false).IsTrue();
  const bool blank = arguments.Optional("blank", false).IsTrue();
  text.Append("\n", budget);
  const List lines = SplitLines(text, /*keep_ends=*/false, budget);
  const List with_ends = SplitLines(text, /*keep_ends=*/true, budget);
  Text out;
  for (int64_t i = 0; i < lines.size(); ++i) {
    const Text& line = lines[i].text();
    if (i == 0 ? first : blank || !line.empty()) out.Append(indentation, budget);
    out.Append(line, budget);
    if (i + 1 == lines.size()) break;
    const Text& whole = with_ends[i].text();
    out.Append("\n", budget, !whole.Sub(line.size(), whole.size()).LiteralRanges().empty());
  }
  return out;
}

Text ReplaceFilter(const Text& text, Arguments& arguments, Budget& budget) {
  const Text from = ToText(arguments.Required("old"), budget);
  const Text to = ToText(arguments.Required("new"), budget);
  const Value count = arguments.Optional("count", None{});
  return Replace(text, from, to, count.is_none() ? -1 : count.integer(), budget);
}

Text EscapeHtml(const Text& text, Budget& budget) {
  return MapCharacters(text, budget, [](int32_t code, std::string_view bytes, std::string& out) {
    if (code == '"' || code == '\'') {
      out += fmt::format("&#{};", code);
    } else if (code == '<' || code == '>') {
      out += code == '<' ? "&lt;" : "&gt;";
    } else {
      out += code == '&' ? "&amp;" : bytes;
    }
  });
}

template <typename Number>
std::optional<Number> ReadNumber(const Text& text, Budget& budget) {
  budget.Scan(text.size());
  const Text stripped = Strip(text, None{}, Side::kBoth, budget);
  std::string_view digits = stripped.view();
  if (digits.starts_with('+')) digits.remove_prefix(1);
  return ParseNumber<Number>(digits);
}

std::optional<double> AsFloat(const Value& value, Budget& budget) {
  if (value.is_text()) return ReadNumber<double>(value.text(), budget);
  if (value.is_number() || value.is_undefined()) return value.number();
  return std::nullopt;
}

Value Float(const Value& subject, Arguments& arguments, Budget& budget) {
  const Value fallback = arguments.Optional("default", 0.0);
  const std::optional<double> number = AsFloat(subject, budget);
  return number ? *number : fallback;
}

Value Integer(const Value& subject, Arguments& arguments, Budget& budget) {
  Value fallback = arguments.Optional("default", int64_t{0});
  if (subject.is_integer()) return subject.integer();
  if (subject.is_text()) {
    if (const auto exact = ReadNumber<int64_t>(subject.text(), budget)) return *exact;
  }
  const std::optional<double> number = AsFloat(subject, budget);
  if (!number || !std::isfinite(*number)) return fallback;
  if (std::abs(*number) >= 0x1p63) Fail("{} doesn't fit in 64 bits", *number);
  return static_cast<int64_t>(*number);
}

Value Round(const Value& subject, Arguments& arguments, Budget& budget) {
  const int64_t precision = arguments.Optional("precision", int64_t{0}).integer();
  const Text method = arguments.Optional("method", Text("common")).text();
  if (precision < 0 || precision > 100) Fail("'round' supports a precision from 0 to 100");
  if (method.view() == "common") {
    if (subject.is_integer()) return subject.integer();
    const Text decimal(fmt::format("{:.{}f}", subject.number(), precision));
    return ReadNumber<double>(decimal, budget).value_or(subject.number());
  }
  if (method.view() != "ceil" && method.view() != "floor") {
    Fail("the method of 'round' must be common, ceil or floor");
  }
  const double scale = std::pow(10.0, precision);
  const double scaled = subject.number() * scale;
  return (method.view() == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale;
}

Value Filter(std::string_view name, const Value& subject, Arguments& arguments, Budget& budget) {
  const auto text = [&] { return ToText(subject, budget); };
  if (name == "trim") {
    return Strip(text(), arguments.Optional("chars", None{}), Side::kBoth, budget);
  }
  if (name == "length" || name == "count") return Length(subject, budget);
  if (name == "default" || name == "d") return Default(subject, arguments);
  if (name == "tojson") return JsonFilter(subject, arguments, budget);
  if (name == "string" || name == "safe") return text();
  if (name == "lower") return ChangeCase(text(), Case::kLower, budget);
  if (name == "upper") return ChangeCase(text(), Case::kUpper, budget);
  if (name == "capitalize") return ChangeCase(text(), Case::kCapitalized, budget);
  if (name == "title") return ChangeCase(text(), Case::kTitleAfterSpace, budget);
  if (name == "replace") return ReplaceFilter(text(), arguments, budget);
  if (name == "indent") return Indent(subject.text(), arguments, budget);
  if (name == "escape" || name == "e") return EscapeHtml(text(), budget);
  if (name == "format") return FormatPercent(text(), arguments.TakePositional(), budget);
  if (name == "int") return Integer(subject, arguments, budget);
  if (name == "float") return Float(subject, arguments, budget);
  if (name == "round") return Round(subject, arguments, budget);
  if (name == "abs") return ApplySign(std::signbit(subject.number()) ? "-" : "+", subject);
  std::optional<Value> result = ApplySequenceFilter(name, subject, arguments, budget);
  if (!result) Fail("the filter '{:.100}' is not supported", name);
  return *std::move(result);
}

}  // namespace

Value ApplyFilter(std::string_view name, const Value& subject, Arguments arguments,
                  Budget& budget) {
  Value result = Filter(name, subject, arguments, budget);
  arguments.CheckAllTaken(name);
  return result;
}

}  // namespace longhaul::jinja
