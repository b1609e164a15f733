// The functions that Jinja and `transformers` give to every template.
#include <array>

#include "engine/prompt/template/builtins.h"
#include "engine/prompt/template/characters.h"
#include "engine/prompt/template/printing.h"
#include "engine/prompt/template/sequences.h"

namespace longhaul::jinja {
namespace {

Dict BuildDict(Arguments& arguments, Budget& budget) {
  Dict dict(budget);
  const std::vector<Value> sources = arguments.TakePositional();
  if (sources.size() > 1) Fail("only one argument may be without a name");
  for (const Value& source : sources) {
    const Value pairs = source.is_dict() ? Items(source.dict(), List::Kind::kList, budget) : source;
    for (const Value& pair : pairs.list()) {
      if (pair.list().size() != 2) Fail("a dict is made of pairs");
      dict.Set(pair.list()[0], pair.list()[1]);
    }
  }
  for (const Arguments::Named& named : arguments.TakeNamed()) {
    dict.Set(Text(std::string(named.name)), named.value);
  }
  return dict;
}

Value MakeDict(Arguments& arguments, Runtime& runtime) {
  return BuildDict(arguments, runtime.budget);
}

Value MakeNamespace(Arguments& arguments, Runtime& runtime) {
  runtime.namespace_memory.Grow(sizeof(Dict));
  runtime.namespaces.push_back(BuildDict(arguments, runtime.budget));
  return Namespace{&runtime.namespaces.back()};
}

Value Range(Arguments& arguments, Runtime& runtime) {
  constexpr int64_t kMaxItems = 100'000;  // As in Jinja's sandbox.
  const int64_t first = arguments.Required("start").integer();
  const std::optional<Value> second = arguments.Optional("stop");
  const int64_t step = arguments.Optional("step", int64_t{1}).integer();
  if (step == 0) Fail("a range's step is zero");
  const int64_t stop = second ? second->integer() : first;
  List out(runtime.budget, List::Kind::kView);
  for (int64_t i = second ? first : 0; step > 0 ? i < stop : i > stop;) {
    if (out.size() == kMaxItems) Fail("a range has more than {} items", kMaxItems);
    out.Add(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return out;
}

Value RaiseException(Arguments& arguments, Runtime& runtime) {
  const Text message = ToText(arguments.Required("message"), runtime.budget);
  const int64_t shown = SkipCharacters(message.view(), 1000);
  Fail("the template refuses these messages: {}{}", message.view().substr(0, shown),
       shown < message.size() ? "..." : "");
}

// Python handles three codes itself. Its `now` has no zone, and ours has no microseconds.
std::string ToCFormat(std::string_view format) {
  std::string out;
  while (!format.empty()) {
    const std::string_view piece = format.substr(0, format[0] == '%' ? 2 : 1);
    format.remove_prefix(piece.size());
    if (piece != "%z" && piece != "%Z") out += piece == "%f" ? "000000" : piece;
  }
  return out;
}

Value StrftimeNow(Arguments& arguments, Runtime& runtime) {
  const Text format = arguments.Required("format").text();
  runtime.budget.Step(100 + format.size());
  std::tm local{};
  if (localtime_r(&runtime.now, &local) == nullptr) Fail("the time is out of range");
  // The space tells an empty result from one that didn't fit.
  std::array<char, 1024> buffer{};
  const std::string c_format = " " + ToCFormat(format.view());
  const size_t size = std::strftime(buffer.data(), buffer.size(), c_format.c_str(), &local);
  if (size == 0) Fail("the time takes more than {} bytes in this format", buffer.size());
  Text out;
  out.Append({buffer.data() + 1, size - 1}, runtime.budget, !format.LiteralRanges().empty());
  return out;
}

struct Global {
  std::string_view name;
  Value (*call)(Arguments&, Runtime&);
};

constexpr auto kGlobals = std::to_array<Global>({
    {"dict", MakeDict},
    {"namespace", MakeNamespace},
    {"raise_exception", RaiseException},
    {"range", Range},
    {"strftime_now", StrftimeNow},
});

}  // namespace

std::optional<Value> FindGlobal(std::string_view name, Runtime& runtime) {
  for (const Global& global : kGlobals) {
    if (global.name != name) continue;
    return Function{std::string(name), [call = global.call, &runtime](Arguments& arguments) {
                      return call(arguments, runtime);
                    }};
  }
  return std::nullopt;
}

}  // namespace longhaul::jinja
