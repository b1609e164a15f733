#include "engine/serving/scheduler.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "engine/common/stopwatch.h"

namespace longhaul {
namespace {

// While every request waits for its search, new requests and cancellations are seen this often.
constexpr std::chrono::milliseconds kIdleWait{2};

// Does `work`, and on an Error fails `requests`. False if it did.
template <typename Work>
bool Try(std::span<RequestState* const> requests, const Work& work) {
  try {
    work();
    return true;
  } catch (const Corruption&) {
    throw;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    for (RequestState* request : requests) request->Fail(error);
    return false;
  }
}

template <typename Work>
bool Try(RequestState* request, const Work& work) {
  return Try({&request, 1}, work);
}

int64_t RowsOf(std::span<const Span> spans) {
  int64_t rows = 0;
  for (const Span& span : spans) rows += span.rows();
  return rows;
}

}  // namespace

Scheduler::Scheduler(Worker& worker, Admission& admission, PrefixCache& prefixes)
    : setup_(worker.model().setup()),
      worker_(worker),
      admission_(admission),
      prefixes_(prefixes),
      prefills_apart_(setup_.steps.prefill_rows > 0) {}

void Scheduler::Add(RequestState& request) {
  waiting_.push_back(&request);
  full_ = false;  // It may be owed a seat.
}

void Scheduler::Remove(RequestState& request) {
  if (running_.remove(&request) > 0) Try(&request, [&] { request.stage().Abandon(); });
  waiting_.remove(&request);
  full_ = false;
}

void Scheduler::Abandon() {
  for (RequestState* request : running_) Try(request, [&] { request->stage().Abandon(); });
}

std::list<RequestState*> Scheduler::Clear() {
  running_.splice(running_.end(), waiting_);
  full_ = false;
  return std::exchange(running_, {});
}

void Scheduler::Step() {
  worker_.model().reporter().ThrowIfCancelled();
  Admit();
  Retire();  // A request may have nothing to feed.
  if (running_.empty()) return;
  const auto feeds = [](RequestState* request) {
    return !request->stage().Pending().tokens.empty();
  };
  if (std::ranges::none_of(running_, feeds)) {
    running_.front()->stage().Busy(kIdleWait);
    return;
  }
  ComposeShared();
  Run();
  Retire();
  if (prefills_apart_) {
    ComposePrefill();
    Run();
    Retire();
  }
  ++turn_;
}

void Scheduler::TakeTurns() {
  std::map<uint64_t, int64_t> seats;
  for (RequestState* request : running_) ++seats[request->input().client];
  std::map<const RequestState*, int64_t> turns;
  for (RequestState* request : waiting_) turns[request] = seats[request->input().client]++;
  waiting_.sort([&](const RequestState* a, const RequestState* b) { return turns[a] < turns[b]; });
}

Scheduler::Requests::iterator Scheduler::FindVictim(const RequestState& request) {
  std::map<uint64_t, int64_t> seats;
  for (RequestState* other : running_) ++seats[other->input().client];
  const auto worth = [&](RequestState* other) {
    const PrefillProgress& progress = other->progress();
    // One that is prefilling a text may have others waiting for it.
    return std::tuple(-seats[other->input().client], progress.total - progress.done,
                      other->result().answer.tokens.size());
  };
  const auto victim = std::ranges::min_element(running_, {}, worth);
  const bool is_owed = victim != running_.end() &&
                       seats[(*victim)->input().client] >= seats[request.input().client] + 2;
  return is_owed ? victim : running_.end();
}

bool Scheduler::Preempt(const RequestState& request) {
  const auto at = FindVictim(request);
  if (at == running_.end()) return false;
  RequestState* victim = *at;
  const auto restart = [&] {
    victim->stage().Abandon();
    victim->Restart();
  };
  if (Try(victim, restart)) {
    waiting_.splice(waiting_.end(), running_, at);
  } else {
    victim->End();
    running_.erase(at);
  }
  return true;
}

void Scheduler::Admit() {
  if (waiting_.empty() || full_) return;
  const int64_t seats = setup_.config.batch.size;
  TakeTurns();
  for (auto at = waiting_.begin(); at != waiting_.end() && !full_;) {
    RequestState& request = **at;
    full_ = running() == seats && FindVictim(request) == running_.end();
    if (full_) return;
    bool ready = false;
    // Later requests don't overtake one that waits for room, or a large one might wait for ever.
    if (!Try(&request, [&] {
          while ((ready = request.stage().Ready()) && (running() == seats || !TryStart(request))) {
            full_ = !Preempt(request);
            if (full_) return;
          }
        })) {
      request.End();
      at = waiting_.erase(at);
    } else if (!ready) {
      ++at;
    } else if (!full_) {
      running_.splice(running_.end(), waiting_, at++);
      worker_.speculator().cost().Unsettle();
    }
  }
}

bool Scheduler::TryStart(RequestState& request) {
  std::vector<Claim> beside;
  for (RequestState* other : running_) beside.push_back(other->stage().claim());
  // One that could wait its turn instead doesn't push a longer text out of the prefix cache.
  const int64_t most_tokens =
      beside.empty() ? std::numeric_limits<int64_t>::max() : request.stage().claim().tokens;
  std::optional<Plan> plan = admission_.TryAdmit(request.stage().claim(), beside);
  while (!plan && prefixes_.Drop(most_tokens) && request.stage().Ready()) {
    plan = admission_.TryAdmit(request.stage().claim(), beside);
  }
  if (!plan) {
    if (!beside.empty()) return false;
    request.stage().GoAlone();
    admission_.Admit(request.stage().claim());
  }
  request.stage().Start();
  return true;
}

void Scheduler::Retire() {
  const auto first_waiting = waiting_.begin();
  for (auto at = running_.begin(); at != running_.end();) {
    RequestState* request = *at;
    if (!request->failed() &&
        (request->stage().Busy({}) || !request->stage().Pending().tokens.empty())) {
      ++at;
      continue;
    }
    const int64_t admitted_tokens = request->stage().claim().tokens;
    if (request->failed() || !Try(request, [&] { request->Advance(); })) request->End();
    if (request->done()) {
      at = running_.erase(at);
    } else if (request->stage().claim().tokens > admitted_tokens) {
      waiting_.splice(first_waiting, running_, at++);
    } else {
      // A stage that needs no more room takes over the seat, so what the last one made is never
      // left without one.
      Try(request, [&] { request->stage().Start(); });
      continue;
    }
    full_ = false;
  }
}

void Scheduler::ComposeShared() {
  batch_.clear();
  spans_.clear();
  demands_.clear();
  decoding_.clear();
  // Decoding goes first, so that its logits are made together.
  for (const bool decoding : {true, false}) {
    for (RequestState* request : running_) {
      const Span span = request->stage().Pending();
      if (span.tokens.empty()) continue;
      if ((request->stage().draft_context() != nullptr) != decoding ||
          (span.prefill && prefills_apart_))
        continue;
      batch_.push_back(request);
      spans_.push_back(span);
      demands_.push_back({std::ssize(span.tokens), decoding});
    }
  }
  SplitTokenBudget(demands_, worker_.runner().MostRows(0, false), turn_);
  size_t count = 0;
  for (size_t i = 0; i < demands_.size(); ++i) {
    if (demands_[i].granted == 0) continue;
    if (!Try(batch_[i], [&] { spans_[count] = worker_.Cut(spans_[i], demands_[i].granted); }))
      continue;
    if (demands_[i].decoding) decoding_.push_back(batch_[i]->stage().draft_context());
    batch_[count++] = batch_[i];
  }
  batch_.resize(count);
  spans_.resize(count);
}

// The oldest and the shortest take turns.
void Scheduler::ComposePrefill() {
  batch_.clear();
  spans_.clear();
  decoding_.clear();
  for (RequestState* request : running_) {
    const Span span = request->stage().Pending();
    if (!span.prefill) continue;
    if (!spans_.empty() && (turn_ % 2 == 0 || span.tokens.size() >= spans_[0].tokens.size())) {
      continue;
    }
    batch_ = {request};
    spans_ = {span};
  }
  if (spans_.empty()) return;
  if (Try(batch_[0], [&] { spans_[0] = worker_.Cut(spans_[0], std::ssize(spans_[0].tokens)); }))
    return;
  batch_.clear();
  spans_.clear();
}

void Scheduler::AddDrafts() {
  const int64_t rows = RowsOf(spans_);
  DraftRoom room = worker_.runner().draft_room();
  room.rows = std::min(room.rows, worker_.runner().MostRows(0, false) - rows);
  for (DraftContext* context : decoding_) worker_.UpdateIndex(*context->seq);
  worker_.speculator().Draft(decoding_, rows, room);
  for (size_t i = 0; i < decoding_.size(); ++i) spans_[i].drafts = decoding_[i]->tree.drafts();
}

void Scheduler::Run() {
  if (spans_.empty() || !Try(batch_, [&] { AddDrafts(); })) return;
  const Stopwatch stopwatch;
  if (!Try(batch_, [&] { worker_.runner().Forward(spans_); })) return;
  int64_t row = 0;
  for (size_t i = 0; i < spans_.size(); row += spans_[i++].rows()) {
    Try(batch_[i], [&] { batch_[i]->stage().Apply(spans_[i], row); });
  }
  if (decoding_.size() == spans_.size()) {
    worker_.speculator().cost().Observe(row, stopwatch.seconds());
  }
}

}  // namespace longhaul
