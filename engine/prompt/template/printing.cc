#include "engine/prompt/template/printing.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/prompt/template/operators.h"
#include "engine/prompt/template/strings.h"

namespace longhaul::jinja {
namespace {

std::string SpellFloat(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

// The two-character escapes that Python and JSON share, or 0.
char ShortEscape(int32_t code, char quote) {
  if (code == quote || code == '\\') return static_cast<char>(code);
  if (code == '\n') return 'n';
  if (code == '\r') return 'r';
  return code == '\t' ? 't' : '\0';
}

void WriteQuoted(const Text& text, Text& out, Budget& budget) {
  const auto has = [&](char c) { return text.view().find(c) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  const auto spell = [&](int32_t code, std::string_view bytes, std::string& to) {
    if (const char escape = ShortEscape(code, quote[0])) {
      to += {'\\', escape};
    } else if (IsPrintable(code)) {
      to += bytes;
    } else if (code < 0x100) {
      to += fmt::format("\\x{:02x}", code);
    } else {
      to += code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
  };
  out.Append(quote, budget);
  out.Append(MapCharacters(text, budget, spell), budget);
  out.Append(quote, budget);
}

void WriteRepr(const Value& value, Text& out, Budget& budget) {
  const auto write = [&](std::string_view bytes) { out.Append(bytes, budget); };
  if (value.is_text()) return WriteQuoted(value.text(), out, budget);
  if (value.is_undefined()) return write("Undefined");
  if (value.is_none()) return write("None");
  if (value.type() == Value::Type::kBool) return write(value.IsTrue() ? "True" : "False");
  if (value.is_integer()) return write(std::to_string(value.integer()));
  if (value.is_number()) return write(SpellFloat(value.number()));
  std::string_view separator;
  if (value.is_dict()) {
    write("{");
    for (const Dict::Entry& entry : value.dict()) {
      write(std::exchange(separator, ", "));
      WriteRepr(entry.key, out, budget);
      write(": ");
      WriteRepr(entry.value, out, budget);
    }
    return write("}");
  }
  if (!value.is_list() || value.list().is_lazy()) Fail("can't print {}", value.Describe());
  const bool is_tuple = value.list().kind() == List::Kind::kTuple;
  write(is_tuple ? "(" : "[");
  for (const Value& item : value.list()) {
    write(std::exchange(separator, ", "));
    WriteRepr(item, out, budget);
  }
  if (is_tuple && value.list().size() == 1) write(",");
  write(is_tuple ? ")" : "]");
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Budget& budget) : style_(style), budget_(budget) {}

  Text Run(const Value& value) && {
    Write(value, 0);
    return std::move(out_);
  }

 private:
  static std::string SpellScalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.type() == Value::Type::kBool) return value.IsTrue() ? "true" : "false";
    if (value.is_integer()) return std::to_string(value.integer());
    if (!value.is_number()) Fail("can't write {} as JSON", value.Describe());
    const double number = value.number();
    if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
    return std::isnan(number) ? "NaN" : SpellFloat(number);
  }

  void Write(const Value& value, int depth) {
    if (value.is_text()) return WriteString(value.text());
    if (value.is_dict()) return WriteDict(value.dict(), depth);
    if (value.is_list() && !value.list().is_lazy()) return WriteList(value.list(), depth);
    out_.Append(SpellScalar(value), budget_);
  }

  void WriteString(const Text& text) {
    const auto spell = [&](int32_t code, std::string_view bytes, std::string& to) {
      if (const char escape = ShortEscape(code, '"')) {
        to += {'\\', escape};
      } else if (code == '\b' || code == '\f') {
        to += code == '\b' ? "\\b" : "\\f";
      } else if (code >= ' ' && (code <= '~' || !style_.ensure_ascii)) {
        to += bytes;
      } else if (code < 0x10000) {
        to += fmt::format("\\u{:04x}", code);
      } else {
        to += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      }
    };
    out_.Append("\"", budget_);
    out_.Append(MapCharacters(text, budget_, spell), budget_);
    out_.Append("\"", budget_);
  }

  void WriteList(const List& list, int depth) {
    out_.Append("[", budget_);
    for (int64_t i = 0; i < list.size(); ++i) {
      if (i > 0) out_.Append(style_.item_separator, budget_);
      BreakLine(depth + 1);
      Write(list[i], depth + 1);
    }
    if (!list.empty()) BreakLine(depth);
    out_.Append("]", budget_);
  }

  void WriteDict(const Dict& dict, int depth) {
    std::vector<const Dict::Entry*> entries;
    for (const Dict::Entry& entry : dict) entries.push_back(&entry);
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(), [&](const auto* a, const auto* b) {
        return Compare("<", a->key, b->key, budget_);
      });
    }
    out_.Append("{", budget_);
    for (const Dict::Entry* entry : entries) {
      if (entry != entries.front()) out_.Append(style_.item_separator, budget_);
      BreakLine(depth + 1);
      WriteString(entry->key.is_text() ? entry->key.text() : Text(SpellScalar(entry->key)));
      out_.Append(style_.key_separator, budget_);
      Write(entry->value, depth + 1);
    }
    if (!dict.empty()) BreakLine(depth);
    out_.Append("}", budget_);
  }

  void BreakLine(int depth) {
    if (!style_.indent) return;
    out_.Append("\n", budget_);
    for (int i = 0; i < depth; ++i) out_.Append(*style_.indent, budget_);
  }

  const JsonStyle& style_;
  Budget& budget_;
  Text out_;
};

}  // namespace

Text ToText(const Value& value, Budget& budget) {
  if (value.is_text()) return value.text();
  Text out;
  if (!value.is_undefined()) WriteRepr(value, out, budget);
  return out;
}

Text ToJson(const Value& value, const JsonStyle& style, Budget& budget) {
  return JsonWriter(style, budget).Run(value);
}

Text FormatPercent(const Text& pattern, const std::vector<Value>& values, Budget& budget) {
  budget.Step(std::ssize(values));
  Text out;
  Text rest = pattern;
  size_t used = 0;
  for (int64_t at = 0; (at = Find(rest.view(), "%", Side::kLeft, budget)) >= 0;) {
    const std::string_view type = rest.view().substr(at + 1, 1);
    out.Append(rest.Sub(0, type == "%" ? at + 1 : at), budget);
    if (type != "%") {
      if (used == values.size()) Fail("too few values for the format");
      const Value& value = values[used++];
      if (type == "s") {
        out.Append(ToText(value, budget), budget);
      } else if (type == "r") {
        WriteRepr(value, out, budget);
      } else if (type == "d") {
        out.Append(std::to_string(value.integer()), budget);
      } else {
        Fail("only %s, %r, %d and %% are supported in a format");
      }
    }
    rest = rest.Sub(at + 2, rest.size());
  }
  if (used < values.size()) Fail("too many values for the format");
  out.Append(rest, budget);
  return out;
}

Text FormatBraces(const Text& pattern, Arguments& arguments, Budget& budget) {
  const std::vector<Value> positional = arguments.TakePositional();
  const std::vector<Arguments::Named> named = arguments.TakeNamed();
  size_t next = 0;
  const auto look_up = [&](std::string_view field) {
    for (const Arguments::Named& argument : named) {
      if (argument.name == field) return argument.value;
    }
    size_t index = field.empty() ? next++ : positional.size();
    const char* end = field.data() + field.size();
    if (std::from_chars(field.data(), end, index).ptr != end || index >= positional.size()) {
      Fail("a field of the format has no value, or is not {{}}, {{0}} or {{name}}");
    }
    return positional[index];
  };

  const std::string_view view = pattern.view();
  budget.Step(pattern.size() / 4);
  Text out;
  int64_t done = 0;
  for (size_t at = 0; (at = view.find_first_of("{}", done)) != std::string_view::npos;) {
    const bool doubled = at + 1 < view.size() && view[at + 1] == view[at];
    const size_t close = doubled ? at + 1 : view.find('}', at);
    if (close == at || close == std::string_view::npos) Fail("a brace in the format has no match");
    out.Append(pattern.Sub(done, static_cast<int64_t>(doubled ? close : at)), budget);
    if (!doubled) out.Append(ToText(look_up(view.substr(at + 1, close - at - 1)), budget), budget);
    done = static_cast<int64_t>(close + 1);
  }
  out.Append(pattern.Sub(done, pattern.size()), budget);
  return out;
}

}  // namespace longhaul::jinja
