// The APIs that generate text. Each turns a request into calls, and their replies into JSON.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/server/fields.h"
#include "longhaul/service.h"

namespace longhaul::server {

// What is being served.
struct Model {
  std::string name;
  const Config& config;
  Service& service;
  int64_t started = 0;  // In seconds since 1970.
};

class Admission;

// How much of a reply a stream has carried.
struct Sent {
  bool anything = false;  // Progress aside.
  size_t tokens = 0;
  size_t text_bytes = 0;
};

// A *choice* is one of a request's replies, counted through all its calls.
using Choices = std::span<const Reply* const>;

// Of one request.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual Json Whole(Choices choices) = 0;
  // The event for what a reply has beyond `sent`. Once it has ended, that is its last.
  virtual Json Event(size_t choice, const Reply& reply, const Sent& sent) = 0;
  // An event with no text, to which progress can be added.
  virtual Json EmptyEvent(size_t choice) = 0;
  // One more after all have ended.
  virtual std::optional<Json> LastEvent(Choices /*choices*/) { return std::nullopt; }
};

struct Order {
  std::vector<Call> calls;
  std::unique_ptr<Dialect> dialect;
  bool logprobs = false;
};

// Each throws Failure or Error, and keeps nothing of `body`.
Order ReadChat(const Fields& body, const Model& model, Admission& admission);
Order ReadCompletion(const Fields& body, const Model& model, Admission& admission);
Order ReadGenerate(const Fields& body, const Model& model, Admission& admission);

// What they have in common.

// A string, a list of ids, or a list of either, each as a copy of `call` with its tokens.
std::vector<Call> ReadPrompts(const Fields& body, std::string_view key, const Model& model,
                              const Call& call);
// Whether that is a list of prompts.
bool IsBatch(const Json& prompts);
// A new random id.
std::string MakeId(std::string_view prefix);

}  // namespace longhaul::server
