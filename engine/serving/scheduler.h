// Continuous batching. A step is: admit the requests that now fit, split the token budget, draft,
// run the model, and let each stage apply its rows. Whom a sequence shares a step with never
// changes its logits.
//
// Clients share the seats evenly. A request that gives way is run again from its start, to the same
// tokens, so it holds no memory meanwhile.
#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "engine/serving/request_state.h"
#include "engine/serving/token_budget.h"

namespace longhaul {

class Scheduler {
 public:
  // Kept prefixes leave the cache when they are in the way.
  Scheduler(Worker& worker, Admission& admission, PrefixCache& prefixes);

  // A request that has begun waits until there is room for it. It stays where it is until it is
  // done or removed.
  void Add(RequestState& request);
  // At whatever stage it is in.
  void Remove(RequestState& request);
  // Lets those that are running keep what they can of their work. Clear must follow.
  void Abandon();
  // Gives up all of them, the oldest first.
  std::list<RequestState*> Clear();

  // A failure ends the requests that it touches, and the others go on. Only a cancellation and
  // Corruption are thrown, and Clear must follow.
  void Step();

  int64_t waiting() const { return std::ssize(waiting_); }
  int64_t running() const { return std::ssize(running_); }

 private:
  using Requests = std::list<RequestState*>;

  void Admit();
  // Puts the waiting requests in the order in which their clients would take turns.
  void TakeTurns();
  // The request that should give way to this one: the least advanced of the client with the most
  // seats, if that has two more than its own.
  Requests::iterator FindVictim(const RequestState& request);
  bool Preempt(const RequestState& request);
  // False if it has to wait.
  bool TryStart(RequestState& request);
  // Advances the running requests whose stages are done.
  void Retire();
  // Each fills `batch_` and `spans_`: with all that can share a pass, or with one span of a
  // document on a back end that prefills apart.
  void ComposeShared();
  void ComposePrefill();
  void AddDrafts();
  void Run();

  const Setup& setup_;
  Worker& worker_;
  Admission& admission_;
  PrefixCache& prefixes_;
  const bool prefills_apart_;
  Requests waiting_;
  Requests running_;   // The oldest first.
  bool full_ = false;  // Nothing more fits until a request leaves.
  int64_t turn_ = 0;

  // Of the pass in progress.
  std::vector<RequestState*> batch_;
  std::vector<Span> spans_;
  std::vector<RowDemand> demands_;
  std::vector<DraftContext*> decoding_;  // Of the first spans.
};

}  // namespace longhaul
