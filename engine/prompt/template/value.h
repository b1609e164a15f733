// The values that a template computes with. They follow Python's, and all but namespaces are
// immutable, as in the sandbox that `transformers` renders in.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "engine/prompt/template/budget.h"
#include "engine/prompt/template/text.h"

namespace longhaul::jinja {

class Arguments;
class Dict;
class List;
struct Function;

// A missing variable, attribute or item. It is false, empty, and prints as nothing.
struct Undefined {
  Text name;
};

struct None {};

// The renderer owns the members, so a namespace that holds itself doesn't leak.
struct Namespace {
  Dict* members;
};

// The `loop` variable.
struct Loop {
  std::shared_ptr<const List> items;
  int64_t index;
};

// Cheap to copy. Containers are at most kMaxNesting deep, so code may recurse through them.
class Value {
 public:
  // In the order of the variant below.
  enum class Type {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kText,
    kList,
    kDict,
    kNamespace,
    kLoop,
    kFunction
  };

  Value();
  // NOLINTBEGIN(google-explicit-constructor): each of these is a Value.
  Value(Undefined undefined);
  Value(None none);
  Value(bool flag);
  Value(int64_t integer);
  Value(double number);
  Value(Text text);
  Value(List list);
  Value(Dict dict);
  Value(Namespace space);
  Value(Loop loop);
  Value(Function function);
  // NOLINTEND(google-explicit-constructor)
  Value(const char*) = delete;

  // Out of line, since a variant's are long and these are used everywhere.
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  Type type() const { return static_cast<Type>(data_.index()); }
  bool is_undefined() const { return type() == Type::kUndefined; }
  bool is_none() const { return type() == Type::kNone; }
  bool is_integer() const { return type() == Type::kInteger || type() == Type::kBool; }
  bool is_number() const { return is_integer() || type() == Type::kFloat; }
  bool is_text() const { return type() == Type::kText; }
  bool is_list() const { return type() == Type::kList; }
  bool is_dict() const { return type() == Type::kDict; }

  // Each fails if the value is of another type. A bool is an integer, and an integer is a number.
  int64_t integer() const;
  double number() const;
  const Text& text() const;
  const List& list() const;
  const std::shared_ptr<const List>& shared_list() const;
  const Dict& dict() const;
  Dict& members() const;
  const Loop& loop() const;
  const Function& function() const;

  bool IsTrue() const;
  int Depth() const;

  // For errors: "a string", "undefined 'tools'".
  std::string Describe() const;

 private:
  template <typename T>
  const T& Get(std::string_view expected) const;

  std::variant<Undefined, None, bool, int64_t, double, Text, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, Namespace, Loop, std::shared_ptr<const Function>>
      data_;
};

class List {
 public:
  enum class Kind {
    kList,
    kTuple,
    kView,      // range() and a dict's items(): can't be printed or added.
    kIterator,  // What select, map and the like give: also always true, and of no length.
  };

  explicit List(Budget& budget, Kind kind = Kind::kList) : memory_(budget), kind_(kind) {}

  void Add(Value item);

  Kind kind() const { return kind_; }
  bool is_lazy() const { return kind_ == Kind::kView || kind_ == Kind::kIterator; }
  int depth() const { return depth_; }
  int64_t size() const { return std::ssize(items_); }
  bool empty() const { return items_.empty(); }
  const Value& operator[](int64_t index) const { return items_[index]; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  Reservation memory_;
  Kind kind_;
  int depth_ = 1;
  std::vector<Value> items_;
};

// Keeps the order of insertion. Look-up is linear: templates' dicts have a handful of keys.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  explicit Dict(Budget& budget) : memory_(budget) {}

  void Set(const Value& key, Value value);
  const Value* Find(const Value& key) const;

  int depth() const { return depth_; }
  int64_t size() const { return std::ssize(entries_); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  int64_t IndexOf(const Value& key) const;

  Reservation memory_;
  int depth_ = 1;
  std::vector<Entry> entries_;
};

// A global function, a macro, or a method with its object.
struct Function {
  std::string name;
  std::function<Value(Arguments&)> call;
  int depth = 0;  // Of the value that `call` holds.
};

// Python's ==.
bool Equal(const Value& a, const Value& b, Budget& budget);

}  // namespace longhaul::jinja
