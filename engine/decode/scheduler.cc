#include "engine/decode/scheduler.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "engine/stopwatch.h"

namespace longhaul {
namespace {

// While every job waits for its search, new requests and cancellations are seen this often.
constexpr std::chrono::milliseconds kIdleWait{2};

// Does `work`, and on an Error fails `jobs`. False if it did.
template <typename Work>
bool Try(std::span<Job* const> jobs, const Work& work) {
  try {
    work();
    return true;
  } catch (const Damage&) {
    throw;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    for (Job* job : jobs) job->completion().Fail(error);
    return false;
  }
}

template <typename Work>
bool Try(Job* job, const Work& work) {
  return Try({&job, 1}, work);
}

int64_t RowsOf(std::span<const Span> spans) {
  int64_t rows = 0;
  for (const Span& span : spans) rows += span.rows();
  return rows;
}

}  // namespace

Scheduler::Scheduler(Runtime& runtime, Shelf* shelf)
    : runtime_(runtime),
      shelf_(shelf),
      reads_apart_(runtime.setup().steps.reading_rows > 0),
      resident_tokens_(runtime.cached_tokens()) {}

void Scheduler::Submit(std::unique_ptr<Job> job) {
  runtime_.RequireFit(job->claim(), resident_tokens_);
  waiting_.push_back(std::move(job));
  full_ = false;  // It may be owed a seat.
}

void Scheduler::Cancel(Completion& completion) {
  const auto is_its = [&](const std::unique_ptr<Job>& job) {
    return &job->completion() == &completion;
  };
  if (const auto at = std::ranges::find_if(running_, is_its); at != running_.end()) {
    Try(at->get(), [&] { (*at)->Abandon(); });
    running_.erase(at);
  }
  waiting_.remove_if(is_its);
  completion.Fail(Error(ErrorCode::kCancelled, "cancelled"));
  full_ = false;
}

void Scheduler::Step() {
  runtime_.reporter().ThrowIfCancelled();
  Admit();
  Retire();  // A job may have nothing to feed.
  if (running_.empty()) return;
  const auto feeds = [](const std::unique_ptr<Job>& job) { return !job->Pending().tokens.empty(); };
  if (std::ranges::none_of(running_, feeds)) {
    running_.front()->Busy(kIdleWait);
    return;
  }
  ComposeShared();
  Run();
  Retire();
  if (reads_apart_) {
    ComposeReading();
    Run();
    Retire();
  }
  ++turn_;
}

void Scheduler::TakeTurns() {
  std::map<uint64_t, int64_t> seats;
  for (const std::unique_ptr<Job>& job : running_) ++seats[job->completion().client()];
  std::map<const Job*, int64_t> turns;
  for (const std::unique_ptr<Job>& job : waiting_)
    turns[job.get()] = seats[job->completion().client()]++;
  waiting_.sort([&](const auto& a, const auto& b) { return turns[a.get()] < turns[b.get()]; });
}

Scheduler::Jobs::iterator Scheduler::FindVictim(const Job& job) {
  std::map<uint64_t, int64_t> seats;
  for (const std::unique_ptr<Job>& other : running_) ++seats[other->completion().client()];
  const auto worth = [&](const std::unique_ptr<Job>& other) {
    Completion& completion = other->completion();
    // One that is reading a text may have others waiting for it.
    return std::tuple(-seats[completion.client()], completion.read().total - completion.read().done,
                      completion.answer().tokens.size());
  };
  const auto victim = std::ranges::min_element(running_, {}, worth);
  const bool is_owed = victim != running_.end() && seats[(*victim)->completion().client()] >=
                                                       seats[job.completion().client()] + 2;
  return is_owed ? victim : running_.end();
}

bool Scheduler::Preempt(const Job& job) {
  const auto victim = FindVictim(job);
  if (victim == running_.end()) return false;
  if (Try(victim->get(), [&] { (*victim)->Abandon(); })) (*victim)->completion().Preempt();
  running_.erase(victim);
  return true;
}

void Scheduler::Admit() {
  if (waiting_.empty() || full_) return;
  const int64_t seats = runtime_.setup().config.batch.size;
  TakeTurns();
  for (auto at = waiting_.begin(); at != waiting_.end() && !full_;) {
    Job& job = **at;
    full_ = running() == seats && FindVictim(job) == running_.end();
    if (full_) return;
    bool ready = false;
    // Later jobs don't overtake one that waits for room, or a large one might wait for ever.
    if (!Try(&job, [&] {
          while ((ready = job.Ready()) && (running() == seats || !TryStart(job))) {
            full_ = !Preempt(job);
            if (full_) return;
          }
        })) {
      at = waiting_.erase(at);
    } else if (!ready) {
      ++at;
    } else if (!full_) {
      running_.splice(running_.end(), waiting_, at++);
      runtime_.speculator().cost().Unsettle();
    }
  }
}

bool Scheduler::TryStart(Job& job) {
  std::vector<Claim> beside;
  for (const std::unique_ptr<Job>& other : running_) beside.push_back(other->claim());
  // One that could wait its turn instead doesn't push a longer text off the shelf.
  const int64_t most_tokens =
      beside.empty() ? std::numeric_limits<int64_t>::max() : job.claim().tokens;
  std::optional<Plan> plan = runtime_.TryAdmit(job.claim(), beside);
  while (!plan && shelf_ != nullptr && shelf_->Drop(most_tokens) && job.Ready()) {
    plan = runtime_.TryAdmit(job.claim(), beside);
  }
  if (!plan) {
    if (!beside.empty()) return false;
    job.GoAlone();
    plan = runtime_.Admit(job.claim());
  }
  plan_ = *plan;
  job.Start(plan_);
  return true;
}

void Scheduler::Retire() {
  const auto first_waiting = waiting_.begin();
  for (auto at = running_.begin(); at != running_.end();) {
    Job* job = at->get();
    if (!job->completion().done() && (job->Busy({}) || !job->Pending().tokens.empty())) {
      ++at;
      continue;
    }
    std::unique_ptr<Job> next;
    if (!job->completion().done()) Try(job, [&] { next = job->Finish(); });
    // A stage that needs no more room takes over the seat, so what the last one read is never left
    // without one.
    if (next != nullptr && next->claim().tokens <= job->claim().tokens) {
      *at = std::move(next);
      Try(at->get(), [&] { (*at)->Start(plan_); });
      continue;
    }
    if (next != nullptr) waiting_.insert(first_waiting, std::move(next));
    at = running_.erase(at);
    full_ = false;
  }
}

void Scheduler::ComposeShared() {
  jobs_.clear();
  spans_.clear();
  wishes_.clear();
  guessing_.clear();
  // Decoding goes first, so that its logits are made together.
  for (const bool decoding : {true, false}) {
    for (const std::unique_ptr<Job>& job : running_) {
      const Span span = job->Pending();
      if (span.tokens.empty()) continue;
      if ((job->guessing() != nullptr) != decoding || (span.reading && reads_apart_)) continue;
      jobs_.push_back(job.get());
      spans_.push_back(span);
      wishes_.push_back({std::ssize(span.tokens), decoding});
    }
  }
  DealRows(wishes_, runtime_.transformer().MostRows(0, false), turn_);
  size_t count = 0;
  for (size_t i = 0; i < wishes_.size(); ++i) {
    if (wishes_[i].dealt == 0) continue;
    if (!Try(jobs_[i], [&] { spans_[count] = runtime_.Cut(spans_[i], wishes_[i].dealt); }))
      continue;
    if (wishes_[i].decoding) guessing_.push_back(jobs_[i]->guessing());
    jobs_[count++] = jobs_[i];
  }
  jobs_.resize(count);
  spans_.resize(count);
}

// The oldest and the shortest take turns.
void Scheduler::ComposeReading() {
  jobs_.clear();
  spans_.clear();
  guessing_.clear();
  for (const std::unique_ptr<Job>& job : running_) {
    const Span span = job->Pending();
    if (!span.reading) continue;
    if (!spans_.empty() && (turn_ % 2 == 0 || span.tokens.size() >= spans_[0].tokens.size())) {
      continue;
    }
    jobs_ = {job.get()};
    spans_ = {span};
  }
  if (spans_.empty()) return;
  if (Try(jobs_[0], [&] { spans_[0] = runtime_.Cut(spans_[0], std::ssize(spans_[0].tokens)); }))
    return;
  jobs_.clear();
  spans_.clear();
}

void Scheduler::AddDrafts() {
  const int64_t rows = RowsOf(spans_);
  DraftRoom room = runtime_.transformer().draft_room();
  room.rows = std::min(room.rows, runtime_.transformer().MostRows(0, false) - rows);
  for (Guessing* sequence : guessing_) runtime_.UpdateIndex(*sequence->track);
  runtime_.speculator().Draft(guessing_, rows, room);
  for (size_t i = 0; i < guessing_.size(); ++i) spans_[i].drafts = guessing_[i]->tree.drafts();
}

void Scheduler::Run() {
  if (spans_.empty() || !Try(jobs_, [&] { AddDrafts(); })) return;
  const Stopwatch stopwatch;
  if (!Try(jobs_, [&] { runtime_.transformer().Forward(spans_); })) return;
  int64_t row = 0;
  for (size_t i = 0; i < spans_.size(); row += spans_[i++].rows()) {
    Try(jobs_[i], [&] { jobs_[i]->Apply(spans_[i], row); });
  }
  if (guessing_.size() == spans_.size()) {
    runtime_.speculator().cost().Observe(row, stopwatch.seconds());
  }
}

}  // namespace longhaul
