// Iteration, subscripts and slices. Strings are sequences of characters, not of bytes.
#pragma once

#include <cstdint>
#include <memory>

#include "engine/prompt/template/value.h"

namespace longhaul::jinja {

// A list's items, a string's characters or a dict's keys. Undefined has none.
std::shared_ptr<const List> Iterate(const Value& value, Budget& budget);

int64_t Length(const Value& value, Budget& budget);

// A tuple of two.
Value Pair(Value first, Value second, Budget& budget);

// A dict's (key, value) pairs.
List Items(const Dict& dict, List::Kind kind, Budget& budget);

// `subject.name` prefers a method and `subject[key]` an item; each falls back on the other, and
// then on Undefined. Both fail if the subject is undefined.
Value GetAttribute(const Value& subject, const Text& name, Budget& budget);
Value GetItem(const Value& subject, const Value& key, Budget& budget);

// A bound that was left out is none.
Value Slice(const Value& subject, const Value& start, const Value& stop, const Value& step,
            Budget& budget);

}  // namespace longhaul::jinja
