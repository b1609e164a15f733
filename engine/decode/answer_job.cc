#include "engine/decode/answer_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/speculation/modes.h"

namespace longhaul {

Continuation::Continuation(const Runtime& runtime, std::shared_ptr<const Reading> reading,
                           const Transcript& prompt, int64_t retrieve_from)
    : reading(std::move(reading)), retrieve_from(retrieve_from) {
  const std::span<const int32_t> read = this->reading->tokens;
  const Rules& rules = runtime.setup().rules;
  const int64_t most = std::min(std::ssize(read), retrieve_from);
  int64_t shared = rules.SharedTokens(read.first(most), prompt.shared);
  while (shared < most && read[shared] == prompt[shared]) ++shared;
  shared = RoundDown(shared, rules.block_tokens);
  text = {read.first(shared), prompt.From(shared)};
  runtime.CheckTokens(text.own);
}

Track Continuation::Fork(Runtime& runtime) const {
  Track track = reading->track.Fork(std::ssize(text.shared) / runtime.setup().rules.block_tokens);
  if (track.kv.tokens() < retrieve_from && !apart()) runtime.Rejoin(track, text.shared);
  track.frame = frame;
  track.retired = retired;
  return track;
}

Claim Continuation::ClaimFor(const Completion& completion,
                             const std::optional<Track>& track) const {
  return {text.size(), completion.sampling().max_tokens,
          track ? track->kv.tokens() : std::ssize(text.shared)};
}

Span Continuation::Rest(Track& track, int64_t end) const {
  const int64_t position = track.kv.tokens();
  const bool document = position < retrieve_from;
  const int64_t count = (document ? retrieve_from : end) - position;
  return {&track, std::span(text.own).subspan(position - std::ssize(text.shared), count),
          !document ? reach
          : apart() ? Reach::kNear
                    : Reach::kWindow,
          document};
}

AnswerJob::AnswerJob(Runtime& runtime, Completion& completion, Continuation prompt,
                     int64_t passages_begin)
    : Job(completion), runtime_(runtime), prompt_(std::move(prompt)) {
  guessing_.suffixes = &prompt_.reading->suffixes;
  guessing_.prompt_tokens = completion.answer().prompt_tokens = prompt_.text.size();
  guessing_.passages_begin = passages_begin;
  guessing_.sampling = &completion.sampling();
  guessing_.end_tokens = completion.end_tokens();
}

void AnswerJob::Start(const Plan& /*plan*/) {
  guessing_.track = &track_.emplace(prompt_.Fork(runtime_));
  picker_.emplace(runtime_.setup(), completion().sampling(), runtime_.candidates());
  const int64_t trained = runtime_.setup().spec.trained_tokens;
  if (prompt_.reach == Reach::kExact && guessing_.prompt_tokens > trained) {
    runtime_.reporter().Notice(
        fmt::format("attention is exact past the {} tokens that the model was trained on, so its "
                    "answer may be poor",
                    trained));
  }
  reading_ = Stopwatch();
  ReportPrompt();
}

Span AnswerJob::Pending() {
  if (track_->kv.tokens() < guessing_.prompt_tokens) {
    Span span = prompt_.Rest(*track_, guessing_.prompt_tokens);
    span.logit_tokens = completion().scores_prompt() ? std::ssize(span.tokens)
                        : span.reading               ? 0
                                                     : 1;
    return span;
  }
  if (completion().room() == 0) return {};
  return {&*track_, std::span(guessing_.text.own).last(1), prompt_.reach, false, 1};
}

Guessing* AnswerJob::guessing() {
  if (completion().answer().tokens.empty()) return nullptr;
  // A step picks one token more than it accepts, and its rows all have one reach.
  const int64_t depth =
      std::min(DraftDepth(runtime_.setup().config.speculation), completion().room() - 1);
  guessing_.depth =
      runtime_.setup().rules.StepTokens(track_->kv.tokens(), depth + 1, prompt_.reach) - 1;
  return &guessing_;
}

void AnswerJob::Apply(const Span& span, int64_t first_row) {
  const int64_t rows = std::ssize(span.tokens);
  const int64_t end = track_->kv.tokens();
  if (end <= guessing_.prompt_tokens) {
    if (completion().scores_prompt()) {
      const int64_t next = end - rows + 1 - std::ssize(prompt_.text.shared);
      const auto after = std::span(prompt_.text.own).subspan(next);
      completion().ScorePrompt(first_row, after.first(std::min(rows, std::ssize(after))));
    }
    ReportPrompt();
    if (end < guessing_.prompt_tokens) return;

    runtime_.setup().device().Synchronize();
    double& rate = completion().answer().stats.read_tokens_per_s;
    if (rate == 0) rate = reading_.Rate(std::ssize(prompt_.text.own));
    guessing_.text = prompt_.text;
  }
  if (completion().room() > 0) Decode(first_row + rows - 1, end);
}

void AnswerJob::ReportPrompt() const {
  runtime_.reporter().Report({Progress::Stage::kQuestion,
                              {},
                              track_->kv.tokens() - std::ssize(prompt_.text.shared),
                              std::ssize(prompt_.text.own)});
}

void AnswerJob::Decode(int64_t row, int64_t position) {
  Transformer& transformer = runtime_.transformer();
  TokenTree& tree = guessing_.tree;
  Stats& stats = completion().answer().stats;
  stats.drafted += std::ssize(tree.drafts());
  const int64_t first_draft_row = row + 1;
  for (int32_t node = TokenTree::kRoot;; ++position) {
    const Picked picked = picker_->Next(transformer, row, position);
    guessing_.text.own.push_back(picked.token);
    completion().Push(picked, row);
    node = tree.Follow(node, picked.token);
    if (node == TokenTree::kNone || tree[node].draft == TokenTree::kNone) break;
    ++stats.accepted;
    if (completion().room() == 0) break;
    row = first_draft_row + tree[node].draft;
  }
  if (!tree.drafts().empty()) transformer.Keep(row);
}

std::unique_ptr<Job> AnswerJob::Finish() {
  completion().Close();
  return nullptr;
}

}  // namespace longhaul
