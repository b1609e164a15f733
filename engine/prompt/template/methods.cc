// The methods of strings, dicts, lists and `loop`. None changes its object.
#include <algorithm>
#include <array>

#include "engine/prompt/template/builtins.h"
#include "engine/prompt/template/printing.h"
#include "engine/prompt/template/sequences.h"
#include "engine/prompt/template/strings.h"

namespace longhaul::jinja {
namespace {

using Type = Value::Type;

template <Side kSide>
Value StripMethod(const Value& self, Arguments& arguments, Budget& budget) {
  return Strip(self.text(), arguments.Optional("chars", None{}), kSide, budget);
}

template <Side kSide>
Value SplitMethod(const Value& self, Arguments& arguments, Budget& budget) {
  const Value separator = arguments.Optional("sep", None{});
  const int64_t limit = arguments.Optional("maxsplit", int64_t{-1}).integer();
  return Split(self.text(), separator, limit, kSide, budget);
}

Value SplitLinesMethod(const Value& self, Arguments& arguments, Budget& budget) {
  return SplitLines(self.text(), arguments.Optional("keepends", false).IsTrue(), budget);
}

bool HasAffix(const Text& text, const Text& affix, Side side, Budget& budget) {
  budget.Scan(affix.size());
  return side == Side::kLeft ? text.view().starts_with(affix.view())
                             : text.view().ends_with(affix.view());
}

template <Side kSide>
Value HasAffixMethod(const Value& self, Arguments& arguments, Budget& budget) {
  const Value affix = arguments.Required("affix");
  const auto matches = [&](const Value& one) {
    return HasAffix(self.text(), one.text(), kSide, budget);
  };
  if (!affix.is_list() || affix.list().kind() != List::Kind::kTuple) return matches(affix);
  return std::any_of(affix.list().begin(), affix.list().end(), matches);
}

template <Side kSide>
Value RemoveAffix(const Value& self, Arguments& arguments, Budget& budget) {
  const Text& text = self.text();
  const Text affix = arguments.Required("affix").text();
  if (!HasAffix(text, affix, kSide, budget)) return self;
  return kSide == Side::kLeft ? text.Sub(affix.size(), text.size())
                              : text.Sub(0, text.size() - affix.size());
}

template <Side kSide>
Value FindInText(const Value& self, Arguments& arguments, Budget& budget) {
  const Text part = arguments.Required("sub").text();
  const int64_t at = Find(self.text().view(), part.view(), kSide, budget);
  return at < 0 ? at : Length(self.text().Sub(0, at), budget);
}

Value CountInText(const Value& self, Arguments& arguments, Budget& budget) {
  const Text part = arguments.Required("sub").text();
  if (part.empty()) return Length(self, budget) + 1;
  std::string_view rest = self.text().view();
  int64_t count = 0;
  for (int64_t at = 0; (at = Find(rest, part.view(), Side::kLeft, budget)) >= 0; ++count) {
    rest.remove_prefix(at + part.size());
  }
  return count;
}

template <Case kCase>
Value CaseMethod(const Value& self, Arguments& /*arguments*/, Budget& budget) {
  return ChangeCase(self.text(), kCase, budget);
}

Value ReplaceMethod(const Value& self, Arguments& arguments, Budget& budget) {
  const Text from = arguments.Required("old").text();
  const Text to = arguments.Required("new").text();
  return Replace(self.text(), from, to, arguments.Optional("count", int64_t{-1}).integer(), budget);
}

Value JoinMethod(const Value& self, Arguments& arguments, Budget& budget) {
  const auto parts = Iterate(arguments.Required("iterable"), budget);
  budget.Step(parts->size());
  Text out;
  for (int64_t i = 0; i < parts->size(); ++i) {
    if (i > 0) out.Append(self.text(), budget);
    out.Append((*parts)[i].text(), budget);
  }
  return out;
}

Value Format(const Value& self, Arguments& arguments, Budget& budget) {
  return FormatBraces(self.text(), arguments, budget);
}

Value Get(const Value& self, Arguments& arguments, Budget& /*budget*/) {
  const Value* found = self.dict().Find(arguments.Required("key"));
  const Value fallback = arguments.Optional("default", None{});
  return found != nullptr ? *found : fallback;
}

Value ItemsMethod(const Value& self, Arguments& /*arguments*/, Budget& budget) {
  return Items(self.dict(), List::Kind::kView, budget);
}

template <Value Dict::Entry::*kPart>
Value Column(const Value& self, Arguments& /*arguments*/, Budget& budget) {
  List out(budget, List::Kind::kView);
  for (const Dict::Entry& entry : self.dict()) out.Add(entry.*kPart);
  return out;
}

Value IndexInList(const Value& self, Arguments& arguments, Budget& budget) {
  const Value wanted = arguments.Required("value");
  for (int64_t i = 0; i < self.list().size(); ++i) {
    if (Equal(self.list()[i], wanted, budget)) return i;
  }
  Fail("'index' doesn't find its value in the list");
}

Value CountInList(const Value& self, Arguments& arguments, Budget& budget) {
  const Value wanted = arguments.Required("value");
  return int64_t{std::count_if(self.list().begin(), self.list().end(),
                               [&](const Value& item) { return Equal(item, wanted, budget); })};
}

Value Cycle(const Value& self, Arguments& arguments, Budget& /*budget*/) {
  const std::vector<Value> choices = arguments.TakePositional();
  if (choices.empty()) Fail("'cycle' needs an argument");
  return choices[self.loop().index % std::ssize(choices)];
}

struct Method {
  Type type;
  std::string_view name;
  Value (*call)(const Value& self, Arguments&, Budget&);
};

constexpr auto kMethods = std::to_array<Method>({
    {Type::kText, "strip", StripMethod<Side::kBoth>},
    {Type::kText, "lstrip", StripMethod<Side::kLeft>},
    {Type::kText, "rstrip", StripMethod<Side::kRight>},
    {Type::kText, "split", SplitMethod<Side::kLeft>},
    {Type::kText, "rsplit", SplitMethod<Side::kRight>},
    {Type::kText, "splitlines", SplitLinesMethod},
    {Type::kText, "startswith", HasAffixMethod<Side::kLeft>},
    {Type::kText, "endswith", HasAffixMethod<Side::kRight>},
    {Type::kText, "removeprefix", RemoveAffix<Side::kLeft>},
    {Type::kText, "removesuffix", RemoveAffix<Side::kRight>},
    {Type::kText, "find", FindInText<Side::kLeft>},
    {Type::kText, "rfind", FindInText<Side::kRight>},
    {Type::kText, "count", CountInText},
    {Type::kText, "lower", CaseMethod<Case::kLower>},
    {Type::kText, "upper", CaseMethod<Case::kUpper>},
    {Type::kText, "capitalize", CaseMethod<Case::kCapitalized>},
    {Type::kText, "title", CaseMethod<Case::kTitle>},
    {Type::kText, "replace", ReplaceMethod},
    {Type::kText, "join", JoinMethod},
    {Type::kText, "format", Format},
    {Type::kDict, "get", Get},
    {Type::kDict, "items", ItemsMethod},
    {Type::kDict, "keys", Column<&Dict::Entry::key>},
    {Type::kDict, "values", Column<&Dict::Entry::value>},
    {Type::kList, "index", IndexInList},
    {Type::kList, "count", CountInList},
    {Type::kLoop, "cycle", Cycle},
});

}  // namespace

std::optional<Value> FindMethod(const Value& self, std::string_view name, Budget& budget) {
  for (const Method& method : kMethods) {
    if (method.type != self.type() || method.name != name) continue;
    const auto bound = [self, call = method.call, &budget](Arguments& arguments) {
      return call(self, arguments, budget);
    };
    return Function{std::string(name), bound, self.Depth()};
  }
  return std::nullopt;
}

}  // namespace longhaul::jinja
