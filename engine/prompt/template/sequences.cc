#include "engine/prompt/template/sequences.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "engine/prompt/template/builtins.h"
#include "engine/prompt/template/characters.h"

namespace longhaul::jinja {
namespace {

bool IsIndexable(const Value& value) {
  return value.is_list() && value.list().kind() != List::Kind::kIterator;
}

// The byte offset of a character, counted from the end if negative, or nullopt if it lies before
// the start. It walks from the end that the index names, so `content[:7]` and `content[-1]` are
// quick however long the content is.
std::optional<int64_t> OffsetOf(std::string_view text, int64_t index, Budget& budget) {
  if (index >= 0) {
    const int64_t offset = SkipCharacters(text, index);
    budget.Scan(offset);
    return offset;
  }
  const int64_t size = std::ssize(text);
  for (; index < 0 && !text.empty(); ++index) text.remove_suffix(LastCharacter(text).bytes);
  budget.Scan(size - std::ssize(text));
  if (index < 0) return std::nullopt;
  return std::ssize(text);
}

Text CharacterAt(const Text& text, int64_t offset) {
  return text.Sub(offset, offset + FirstCharacter(text.view().substr(offset)).bytes);
}

std::optional<Value> FindItem(const Value& subject, const Value& key, Budget& budget) {
  if (subject.is_dict()) {
    if (const Value* found = subject.dict().Find(key)) return *found;
  } else if (IsIndexable(subject) && key.is_integer()) {
    const int64_t size = subject.list().size();
    const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) return subject.list()[index];
  } else if (subject.is_text() && key.is_integer()) {
    const Text& text = subject.text();
    const int64_t offset = OffsetOf(text.view(), key.integer(), budget).value_or(text.size());
    if (offset < text.size()) return CharacterAt(text, offset);
  }
  return std::nullopt;
}

std::optional<Value> FindLoopAttribute(const Loop& loop, std::string_view name) {
  const int64_t size = loop.items->size();
  if (name == "index") return loop.index + 1;
  if (name == "index0") return loop.index;
  if (name == "revindex") return size - loop.index;
  if (name == "revindex0") return size - loop.index - 1;
  if (name == "first") return loop.index == 0;
  if (name == "last") return loop.index == size - 1;
  if (name == "length") return size;
  if (name == "depth") return int64_t{1};
  if (name == "depth0") return int64_t{0};
  if (name == "previtem" && loop.index > 0) return (*loop.items)[loop.index - 1];
  if (name == "nextitem" && loop.index + 1 < size) return (*loop.items)[loop.index + 1];
  return std::nullopt;
}

std::optional<Value> FindAttribute(const Value& subject, const Text& name, Budget& budget) {
  if (subject.type() == Value::Type::kNamespace) {
    if (const Value* found = subject.members().Find(name)) return *found;
  } else if (subject.type() == Value::Type::kLoop) {
    if (std::optional<Value> found = FindLoopAttribute(subject.loop(), name.view())) return found;
  }
  return FindMethod(subject, name.view(), budget);
}

// The indices first, first + step, ... of a slice, clipped as Python clips them.
struct Stride {
  int64_t first;
  int64_t count;
};

Stride Clip(int64_t size, const Value& start, const Value& stop, int64_t step) {
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = size + low;
  const auto clip = [&](const Value& bound, int64_t fallback) {
    if (bound.is_none()) return fallback;
    return std::clamp(bound.integer() < 0 ? bound.integer() + size : bound.integer(), low, high);
  };
  const int64_t first = clip(start, step > 0 ? low : high);
  const int64_t end = clip(stop, step > 0 ? high : low);
  const int64_t span = step > 0 ? end - first : first - end;
  return {first, span > 0 ? (span - 1) / std::abs(step) + 1 : 0};
}

Text SliceText(const Text& text, const Value& start, const Value& stop, int64_t step,
               Budget& budget) {
  const std::string_view view = text.view();
  if (step == 1) {
    const auto offset = [&](const Value& bound, int64_t fallback) {
      return bound.is_none() ? fallback : OffsetOf(view, bound.integer(), budget).value_or(0);
    };
    return text.Sub(offset(start, 0), offset(stop, text.size()));
  }
  const Stride stride = Clip(Length(text, budget), start, stop, step);
  Text out;
  int64_t at = SkipCharacters(view, stride.first);
  for (int64_t i = 0; i < stride.count; ++i) {
    out.Append(CharacterAt(text, at), budget);
    at = step > 0 ? at + SkipCharacters(view.substr(at), step)
                  : OffsetOf(view.substr(0, at), step, budget).value_or(0);
  }
  return out;
}

}  // namespace

std::shared_ptr<const List> Iterate(const Value& value, Budget& budget) {
  if (value.is_list()) return value.shared_list();
  List items(budget);
  if (value.is_text()) {
    for (int64_t at = 0; at < value.text().size(); at += items[items.size() - 1].text().size()) {
      items.Add(CharacterAt(value.text(), at));
    }
  } else if (value.is_dict()) {
    for (const Dict::Entry& entry : value.dict()) items.Add(entry.key);
  } else if (!value.is_undefined()) {
    Fail("can't iterate over {}", value.Describe());
  }
  return std::make_shared<const List>(std::move(items));
}

int64_t Length(const Value& value, Budget& budget) {
  if (value.is_text()) {
    budget.Scan(value.text().size());
    return CountCharacters(value.text().view());
  }
  if (IsIndexable(value)) return value.list().size();
  if (value.is_dict()) return value.dict().size();
  if (!value.is_undefined()) Fail("{} has no length", value.Describe());
  return 0;
}

Value Pair(Value first, Value second, Budget& budget) {
  List pair(budget, List::Kind::kTuple);
  pair.Add(std::move(first));
  pair.Add(std::move(second));
  return pair;
}

List Items(const Dict& dict, List::Kind kind, Budget& budget) {
  List items(budget, kind);
  for (const Dict::Entry& entry : dict) items.Add(Pair(entry.key, entry.value, budget));
  return items;
}

Value GetAttribute(const Value& subject, const Text& name, Budget& budget) {
  if (subject.is_undefined()) Fail("{} has no attributes", subject.Describe());
  std::optional<Value> found = FindAttribute(subject, name, budget);
  if (!found) found = FindItem(subject, name, budget);
  return found ? *std::move(found) : Undefined{name};
}

Value GetItem(const Value& subject, const Value& key, Budget& budget) {
  if (subject.is_undefined()) Fail("{} has no items", subject.Describe());
  std::optional<Value> found = FindItem(subject, key, budget);
  if (!found && key.is_text()) found = FindAttribute(subject, key.text(), budget);
  return found ? *std::move(found) : Undefined{key.is_text() ? key.text() : Text()};
}

Value Slice(const Value& subject, const Value& start, const Value& stop, const Value& step,
            Budget& budget) {
  // The lowest integer can't be negated, and steps as far as its neighbour does.
  const int64_t by =
      step.is_none() ? 1 : std::max(step.integer(), -std::numeric_limits<int64_t>::max());
  if (by == 0) Fail("a slice's step is zero");
  if (subject.is_text()) return SliceText(subject.text(), start, stop, by, budget);
  if (!IsIndexable(subject)) Fail("can't slice {}", subject.Describe());
  const List& list = subject.list();
  const Stride stride = Clip(list.size(), start, stop, by);
  List out(budget, list.kind());
  for (int64_t i = 0; i < stride.count; ++i) out.Add(list[stride.first + i * by]);
  return out;
}

}  // namespace longhaul::jinja
