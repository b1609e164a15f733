#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>

#include "engine/decode/scheduler.h"
#include "engine/service/errand.h"
#include "engine/service/mailbox.h"

namespace longhaul {

// Takes calls through the scheduler, and posts their replies. It has no thread of its own, and
// while it lives nothing else runs the model.
class Dispatcher {
 public:
  explicit Dispatcher(Runtime& runtime);

  // Accepts or refuses each of the call's replies at once, however many are waiting.
  void Add(const std::shared_ptr<const Errand>& errand, const std::shared_ptr<Mailbox>& mailbox);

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
    std::shared_ptr<const Errand> errand;
    std::shared_ptr<Mailbox> mailbox;
    size_t index = 0;
    int mendings = 0;
    int64_t bound = SamplingSettings::kServiceTokens;  // As for Errand.
    std::optional<Completion> completion;
    std::optional<ReadContext> context;
  };

  void Submit(Entry& entry);
  // False if it has ended instead.
  bool Start(Entry& entry);
  // Ends every job, and forgets every reading.
  void Reset();
  void Restart(const Damage& damage);
  void End(Entry& entry, Reply::Stage stage, Result result);

  Runtime& runtime_;
  Shelf shelf_;
  std::list<Entry> entries_;
  std::optional<Scheduler> scheduler_;
  std::optional<Error> fault_;
};

}  // namespace longhaul
