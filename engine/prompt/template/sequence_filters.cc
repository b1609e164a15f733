// The filters that iterate over their subject.
#include <algorithm>
#include <numeric>

#include "engine/prompt/template/builtins.h"
#include "engine/prompt/template/operators.h"
#include "engine/prompt/template/printing.h"
#include "engine/prompt/template/sequences.h"
#include "engine/prompt/template/strings.h"
#include "io/strings.h"

namespace longhaul::jinja {
namespace {

// `path` is none, an index, or keys and indices with dots: "function.name".
Value Follow(Value item, const Value& path, Budget& budget) {
  if (path.is_none()) return item;
  if (!path.is_text()) return GetItem(item, path, budget);
  for (const Value& key : Split(path.text(), Text("."), -1, Side::kLeft, budget)) {
    const auto index = ParseNumber<uint32_t>(key.text().view());
    item = GetItem(item, index ? Value(int64_t{*index}) : key, budget);
  }
  return item;
}

// What items are sorted and told apart by.
List Keys(const List& items, const Value& path, bool case_sensitive, Budget& budget) {
  List keys(budget);
  for (const Value& item : items) {
    const Value key = Follow(item, path, budget);
    keys.Add(key.is_text() && !case_sensitive ? ChangeCase(key.text(), Case::kLower, budget) : key);
  }
  return keys;
}

List Keys(const List& items, Arguments& arguments, Budget& budget) {
  const bool case_sensitive = arguments.Optional("case_sensitive", false).IsTrue();
  return Keys(items, arguments.Optional("attribute", None{}), case_sensitive, budget);
}

List Sorted(const List& items, const List& keys, bool reverse, Budget& budget) {
  std::vector<int64_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return Compare(reverse ? ">" : "<", keys[a], keys[b], budget);
  });
  List out(budget);
  for (const int64_t index : order) out.Add(items[index]);
  return out;
}

List Sort(const List& items, Arguments& arguments, Budget& budget) {
  const bool reverse = arguments.Optional("reverse", false).IsTrue();
  return Sorted(items, Keys(items, arguments, budget), reverse, budget);
}

List SortDict(const Dict& dict, Arguments& arguments, Budget& budget) {
  const bool case_sensitive = arguments.Optional("case_sensitive", false).IsTrue();
  const Text by = arguments.Optional("by", Text("key")).text();
  const bool reverse = arguments.Optional("reverse", false).IsTrue();
  if (by.view() != "key" && by.view() != "value") Fail("'dictsort' sorts by 'key' or 'value'");
  const List items = Items(dict, List::Kind::kList, budget);
  const List keys = Keys(items, int64_t{by.view() == "value"}, case_sensitive, budget);
  return Sorted(items, keys, reverse, budget);
}

List Unique(const List& items, Arguments& arguments, Budget& budget) {
  const List keys = Keys(items, arguments, budget);
  Dict seen(budget);
  List out(budget, List::Kind::kIterator);
  for (int64_t i = 0; i < items.size(); ++i) {
    seen.Set(keys[i], None{});
    if (seen.size() > out.size()) out.Add(items[i]);
  }
  return out;
}

Value Extreme(const List& items, std::string_view op, Arguments& arguments, Budget& budget) {
  const List keys = Keys(items, arguments, budget);
  if (items.empty()) return {};
  int64_t best = 0;
  for (int64_t i = 1; i < items.size(); ++i) {
    if (Compare(op, keys[i], keys[best], budget)) best = i;
  }
  return items[best];
}

Value Sum(const List& items, Arguments& arguments, Budget& budget) {
  const Value path = arguments.Optional("attribute", None{});
  Value sum = arguments.Optional("start", int64_t{0});
  budget.Step(items.size());
  for (const Value& item : items) sum = Calculate("+", sum, Follow(item, path, budget), budget);
  return sum;
}

Text Join(const List& items, Arguments& arguments, Budget& budget) {
  const Text separator = ToText(arguments.Optional("d", Text()), budget);
  const Value path = arguments.Optional("attribute", None{});
  budget.Step(items.size());
  Text out;
  for (int64_t i = 0; i < items.size(); ++i) {
    if (i > 0) out.Append(separator, budget);
    out.Append(ToText(Follow(items[i], path, budget), budget), budget);
  }
  return out;
}

// select, reject, selectattr and rejectattr.
List Select(std::string_view name, const Value& subject, Arguments& arguments, Budget& budget) {
  const Value path = name.ends_with("attr") ? arguments.Required("attribute") : None{};
  const std::optional<Value> test = arguments.Optional("test");
  const Arguments rest = std::exchange(arguments, {});
  List out(budget, List::Kind::kIterator);
  if (!subject.IsTrue()) return out;
  const auto items = Iterate(subject, budget);
  budget.Step(items->size());
  for (const Value& item : *items) {
    const Value key = Follow(item, path, budget);
    const bool passes = test ? ApplyTest(test->text().view(), key, rest, budget) : key.IsTrue();
    if (passes == name.starts_with("select")) out.Add(item);
  }
  return out;
}

List Map(const Value& subject, Arguments& arguments, Budget& budget) {
  List out(budget, List::Kind::kIterator);
  const auto items = Iterate(subject.IsTrue() ? subject : Undefined{}, budget);
  std::vector<Value> positional = arguments.TakePositional();
  if (positional.empty()) {
    const Value path = arguments.Required("attribute");
    const Value fallback = arguments.Optional("default", None{});
    for (const Value& item : *items) {
      const Value found = Follow(item, path, budget);
      out.Add(found.is_undefined() && !fallback.is_none() ? fallback : found);
    }
    return out;
  }
  Arguments rest(std::move(positional), arguments.TakeNamed());
  const Text filter = rest.Required("filter").text();
  for (const Value& item : *items) out.Add(ApplyFilter(filter.view(), item, rest, budget));
  return out;
}

List Copy(const List& items, List::Kind kind, bool reverse, Budget& budget) {
  List out(budget, kind);
  for (int64_t i = 0; i < items.size(); ++i) out.Add(items[reverse ? items.size() - 1 - i : i]);
  return out;
}

Value Reverse(const Value& subject, Budget& budget) {
  if (subject.is_text()) return Slice(subject, None{}, None{}, int64_t{-1}, budget);
  const auto items = Iterate(subject, budget);
  // Python reverses an iterator by making a list of it.
  const List::Kind kind =
      items->kind() == List::Kind::kIterator ? List::Kind::kList : List::Kind::kIterator;
  return Copy(*items, kind, /*reverse=*/true, budget);
}

Value End(const Value& subject, bool last, Budget& budget) {
  if (subject.is_text()) return GetItem(subject, int64_t{last ? -1 : 0}, budget);
  const auto items = Iterate(subject, budget);
  return items->empty() ? Value() : (*items)[last ? items->size() - 1 : 0];
}

}  // namespace

std::optional<Value> ApplySequenceFilter(std::string_view name, const Value& subject,
                                         Arguments& arguments, Budget& budget) {
  const auto items = [&] { return Iterate(subject, budget); };
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return Select(name, subject, arguments, budget);
  }
  if (name == "items") {
    if (subject.is_undefined()) return List(budget, List::Kind::kIterator);
    return Items(subject.dict(), List::Kind::kIterator, budget);
  }
  if (name == "list") return Copy(*items(), List::Kind::kList, /*reverse=*/false, budget);
  if (name == "first" || name == "last") return End(subject, name == "last", budget);
  if (name == "join") return Join(*items(), arguments, budget);
  if (name == "map") return Map(subject, arguments, budget);
  if (name == "reverse") return Reverse(subject, budget);
  if (name == "sort") return Sort(*items(), arguments, budget);
  if (name == "dictsort") return SortDict(subject.dict(), arguments, budget);
  if (name == "unique") return Unique(*items(), arguments, budget);
  if (name == "min") return Extreme(*items(), "<", arguments, budget);
  if (name == "max") return Extreme(*items(), ">", arguments, budget);
  if (name == "sum") return Sum(*items(), arguments, budget);
  return std::nullopt;
}

}  // namespace longhaul::jinja
