#include "engine/prompt/template/value.h"

#include <algorithm>

#include "engine/prompt/template/characters.h"

namespace longhaul::jinja {
namespace {

// A slot in a vector that grows by doubling, and its share of the small objects behind it.
constexpr int64_t kBytesPerValue = 2 * sizeof(Value);

int DepthAround(const Value& inner) {
  if (inner.Depth() >= kMaxNesting) Fail("a value is more than {} levels deep", kMaxNesting);
  return inner.Depth() + 1;
}

}  // namespace

Value::Value() = default;
Value::Value(Undefined undefined) : data_(std::move(undefined)) {}
Value::Value(None none) : data_(none) {}
Value::Value(bool flag) : data_(flag) {}
Value::Value(int64_t integer) : data_(integer) {}
Value::Value(double number) : data_(number) {}
Value::Value(Text text) : data_(std::move(text)) {}
Value::Value(List list) : data_(std::make_shared<const List>(std::move(list))) {}
Value::Value(Dict dict) : data_(std::make_shared<const Dict>(std::move(dict))) {}
Value::Value(Namespace space) : data_(space) {}
Value::Value(Loop loop) : data_(std::move(loop)) {}
Value::Value(Function function) : data_(std::make_shared<const Function>(std::move(function))) {}
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

template <typename T>
const T& Value::Get(std::string_view expected) const {
  const T* held = std::get_if<T>(&data_);
  if (held == nullptr) Fail("expected {}, but got {}", expected, Describe());
  return *held;
}

int64_t Value::integer() const {
  return type() == Type::kBool ? int64_t{std::get<bool>(data_)} : Get<int64_t>("an integer");
}

double Value::number() const {
  return is_integer() ? static_cast<double>(integer()) : Get<double>("a number");
}

const Text& Value::text() const { return Get<Text>("a string"); }
const List& Value::list() const { return *shared_list(); }
const Dict& Value::dict() const { return *Get<std::shared_ptr<const Dict>>("a dict"); }
Dict& Value::members() const { return *Get<Namespace>("a namespace").members; }
const Loop& Value::loop() const { return Get<Loop>("a loop"); }

const std::shared_ptr<const List>& Value::shared_list() const {
  return Get<std::shared_ptr<const List>>("a list");
}

const Function& Value::function() const {
  return *Get<std::shared_ptr<const Function>>("something to call");
}

bool Value::IsTrue() const {
  if (is_number()) return number() != 0;
  if (is_text()) return !text().empty();
  if (is_list()) return !list().empty() || list().kind() == List::Kind::kIterator;
  if (is_dict()) return !dict().empty();
  return !is_undefined() && !is_none();
}

int Value::Depth() const {
  if (is_list()) return list().depth();
  if (is_dict()) return dict().depth();
  if (type() == Type::kLoop) return loop().items->depth();
  return type() == Type::kFunction ? function().depth : 0;
}

std::string Value::Describe() const {
  switch (type()) {
    case Type::kUndefined: {
      const std::string_view name = std::get<Undefined>(data_).name.view();
      if (name.empty()) return "an undefined value";
      return fmt::format("undefined '{}'", name.substr(0, SkipCharacters(name, 100)));
    }
    case Type::kNone:
      return "none";
    case Type::kBool:
      return "a boolean";
    case Type::kInteger:
      return "an integer";
    case Type::kFloat:
      return "a float";
    case Type::kText:
      return "a string";
    case Type::kList:
      if (list().is_lazy()) return "a lazy sequence (the 'list' filter makes it a list)";
      return list().kind() == List::Kind::kTuple ? "a tuple" : "a list";
    case Type::kDict:
      return "a dict";
    case Type::kNamespace:
      return "a namespace";
    case Type::kLoop:
      return "a loop";
    case Type::kFunction:
      break;
  }
  return fmt::format("the function '{}'", function().name);
}

void List::Add(Value item) {
  memory_.budget().Step();
  memory_.Grow(kBytesPerValue);
  depth_ = std::max(depth_, DepthAround(item));
  items_.push_back(std::move(item));
}

int64_t Dict::IndexOf(const Value& key) const {
  int64_t index = 0;
  while (index < size() && !Equal(entries_[index].key, key, memory_.budget())) ++index;
  return index;
}

const Value* Dict::Find(const Value& key) const {
  const int64_t index = IndexOf(key);
  return index < size() ? &entries_[index].value : nullptr;
}

void Dict::Set(const Value& key, Value value) {
  if (key.is_dict() || (key.is_list() && key.list().kind() == List::Kind::kList)) {
    Fail("{} can't be a key", key.Describe());
  }
  depth_ = std::max({depth_, DepthAround(key), DepthAround(value)});
  const int64_t index = IndexOf(key);
  if (index < size()) {
    entries_[index].value = std::move(value);
    return;
  }
  memory_.Grow(2 * kBytesPerValue);
  entries_.push_back({key, std::move(value)});
}

bool Equal(const Value& a, const Value& b, Budget& budget) {
  budget.Step();
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type() != b.type()) return false;
  switch (a.type()) {
    case Value::Type::kText: {
      const std::string_view x = a.text().view();
      const std::string_view y = b.text().view();
      if (x.size() != y.size()) return false;
      if (x.data() == y.data()) return true;
      budget.Scan(std::ssize(x));
      return x == y;
    }
    case Value::Type::kList:
      return a.list().kind() == b.list().kind() &&
             std::equal(a.list().begin(), a.list().end(), b.list().begin(), b.list().end(),
                        [&](const Value& x, const Value& y) { return Equal(x, y, budget); });
    case Value::Type::kDict:
      return a.dict().size() == b.dict().size() &&
             std::all_of(a.dict().begin(), a.dict().end(), [&](const Dict::Entry& entry) {
               const Value* other = b.dict().Find(entry.key);
               return other != nullptr && Equal(entry.value, *other, budget);
             });
    case Value::Type::kNamespace:
      return &a.members() == &b.members();
    case Value::Type::kLoop:
      return a.loop().items == b.loop().items;
    case Value::Type::kFunction:
      return &a.function() == &b.function();
    default:
      return true;  // Both undefined, or both none.
  }
}

}  // namespace longhaul::jinja
