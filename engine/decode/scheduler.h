// Continuous batching. A step is: admit the jobs that now fit, deal the rows, draft, run the model,
// and let each job apply its rows. Whom a sequence shares a step with never changes its logits.
//
// Clients share the seats evenly. A job that gives way is run again from its start, to the same
// tokens, so it holds no memory meanwhile.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "engine/decode/job.h"
#include "engine/decode/row_dealer.h"
#include "engine/decode/shelf.h"
#include "engine/runtime.h"

namespace longhaul {

// While it lives, nothing else uses the runtime.
class Scheduler {
 public:
  // Readings leave the shelf, if there is one, when they are in the way. It starts empty.
  explicit Scheduler(Runtime& runtime, Shelf* shelf = nullptr);

  // The job waits until there is room for it. Throws kDoesNotFit if there never could be.
  void Submit(std::unique_ptr<Job> job);

  // Ends a request at whatever stage it is in.
  void Cancel(Completion& completion);

  // A failure ends the completions that it touches, and the others go on. Only a cancellation and
  // Damage are thrown, after which the scheduler can only be destroyed.
  void Step();

  // The requests that are waiting or running.
  int64_t size() const { return std::ssize(waiting_) + std::ssize(running_); }
  int64_t running() const { return std::ssize(running_); }

 private:
  using Jobs = std::list<std::unique_ptr<Job>>;

  void Admit();
  // Puts the waiting jobs in the order in which their clients would take turns.
  void TakeTurns();
  // The job that should give way to this one: the least advanced of the client with the most seats,
  // if that has two more than its own.
  Jobs::iterator FindVictim(const Job& job);
  bool Preempt(const Job& job);
  // False if it has to wait.
  bool TryStart(Job& job);
  // Replaces the running jobs that are done by their next stages.
  void Retire();
  // Each fills `jobs_` and `spans_`: with all that can share a pass, or with one chunk of a
  // document on a back end that reads apart.
  void ComposeShared();
  void ComposeReading();
  void AddDrafts();
  void Run();

  Runtime& runtime_;
  Shelf* const shelf_;
  const bool reads_apart_;
  const int64_t resident_tokens_;  // Those of the engine's contexts.
  Jobs waiting_;
  Jobs running_;       // The oldest first.
  bool full_ = false;  // Nothing more fits until a job leaves.
  Plan plan_;          // The latest.
  int64_t turn_ = 0;

  // Of the pass in progress.
  std::vector<Job*> jobs_;
  std::vector<Span> spans_;
  std::vector<Wish> wishes_;
  std::vector<Guessing*> guessing_;  // Of the first spans.
};

}  // namespace longhaul
