// The filters, tests, methods and global functions that a template can name.
#pragma once

#include <ctime>
#include <deque>
#include <optional>
#include <string_view>

#include "engine/prompt/template/arguments.h"
#include "engine/prompt/template/value.h"

namespace longhaul::jinja {

// The state of one rendering. It must outlive every value made during it.
struct Runtime {
  Runtime(int64_t messages, int64_t input_bytes, std::time_t time)
      : budget(messages, input_bytes), now(time) {}

  Budget budget;
  std::time_t now;
  Reservation namespace_memory{budget};
  std::deque<Dict> namespaces;
};

// `subject | name(arguments)` and `subject is name(arguments)`. An unknown name fails.
Value ApplyFilter(std::string_view name, const Value& subject, Arguments arguments, Budget& budget);
bool ApplyTest(std::string_view name, const Value& subject, Arguments arguments, Budget& budget);

// The part of ApplyFilter that takes a sequence. Returns nullopt for any other name.
std::optional<Value> ApplySequenceFilter(std::string_view name, const Value& subject,
                                         Arguments& arguments, Budget& budget);

// A function bound to `self`.
std::optional<Value> FindMethod(const Value& self, std::string_view name, Budget& budget);

std::optional<Value> FindGlobal(std::string_view name, Runtime& runtime);

}  // namespace longhaul::jinja
