#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>

#include "engine/api/mailbox.h"
#include "engine/serving/loop.h"
#include "longhaul/service.h"

namespace longhaul {

// On any thread. Throws kBadInput.
std::shared_ptr<const Input> CallInput(Core& core, Call call);

// Takes a Service's calls through a loop, and posts their replies. It has no thread of its own.
class Dispatcher {
 public:
  explicit Dispatcher(Core& core)
      : core_(core), loop_(core, core.model.setup().config.server.kept_prompts) {}

  // Accepts or refuses each of the mailbox's replies at once, however many are waiting.
  void Add(const std::shared_ptr<const Input>& input, const std::shared_ptr<Mailbox>& mailbox);

  // Any failure goes to the replies that it touches.
  void Step();
  void FailAll(const Error& error);

  bool idle() const { return entries_.empty(); }
  // Set once the device has failed for good.
  const std::optional<Error>& fault() const { return fault_; }
  // All but the resident memory.
  ServiceStats stats() const;

 private:
  // One reply.
  struct Entry {
    Entry(std::shared_ptr<const Input> input, std::shared_ptr<Mailbox> mailbox, int64_t index)
        : request(std::move(input), index), mailbox(std::move(mailbox)), index(index) {}

    RequestState request;
    std::shared_ptr<Mailbox> mailbox;
    size_t index;
  };

  void End(Entry& entry, Reply::Stage stage, Result result);

  Core& core_;
  std::list<Entry> entries_;
  Loop loop_;
  std::optional<Error> fault_;
};

}  // namespace longhaul
