#include "engine/serving/decode_stage.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/settings/speculation_modes.h"

namespace longhaul {

DecodeStage::DecodeStage(Worker& worker, Completion& completion, Continuation prompt,
                         int64_t passages_begin)
    : worker_(worker),
      model_(worker.model()),
      completion_(completion),
      prompt_(std::move(prompt)),
      claim_{.tokens = prompt_.text.size(),
             .answer_tokens = completion.sampling().max_tokens,
             .cached_tokens = std::ssize(prompt_.text.shared),
             .prefilled = {std::ssize(prompt_.text.shared),
                           completion.mode() == AttentionMode::kExact || prompt_.pins_anywhere ||
                               prompt_.prefill_mode == AttentionMode::kWhole},
             .has_grammar = completion.steering().has_grammar()} {
  context_.suffixes = &prompt_.prefix->suffixes;
  context_.prompt_tokens = completion.answer().prompt_tokens = prompt_.text.size();
  context_.passages_begin = passages_begin;
  context_.sampling = &completion.sampling();
  context_.end_tokens = completion.end_tokens();
}

void DecodeStage::Start() {
  context_.seq = &seq_.emplace(prompt_.Fork(worker_));
  picker_.emplace(model_.setup(), completion_.sampling(), model_.candidates());
  const int64_t trained = model_.setup().spec.trained_tokens;
  if (prompt_.mode == AttentionMode::kExact && context_.prompt_tokens > trained) {
    model_.reporter().Notice(
        fmt::format("attention is exact past the {} tokens that the model was trained on, so its "
                    "answer may be poor",
                    trained));
  }
  stopwatch_ = Stopwatch();
  ReportPrompt();
}

Span DecodeStage::Pending() {
  // A grammar's mask is worked out while the step runs.
  DeviceSampler* sampler = claim_.has_grammar ? nullptr : picker_->on_device();
  if (seq_->kv.tokens() < context_.prompt_tokens) {
    Span span = prompt_.Rest(*seq_, context_.prompt_tokens);
    span.logit_tokens = completion_.scores_prompt() ? std::ssize(span.tokens)
                        : span.prefill              ? 0
                                                    : 1;
    span.sampler = sampler;
    return span;
  }
  if (completion_.room() == 0) return {};
  return {.seq = &*seq_,
          .tokens = std::span(context_.text.own).last(1),
          .mode = prompt_.mode,
          .logit_tokens = 1,
          .sampler = sampler};
}

DraftContext* DecodeStage::draft_context() {
  if (completion_.answer().tokens.empty()) return nullptr;
  // A step picks one token more than it accepts, and its rows all have one mode.
  const int64_t depth =
      std::min(DraftDepth(model_.setup().config.speculation), completion_.room() - 1);
  const AttentionPolicy& policy = model_.policy();
  context_.depth = policy.StepTokens(seq_->kv.tokens(), depth + 1, prompt_.mode) - 1;
  context_.exact = policy.ModeAt(seq_->kv.tokens(), prompt_.mode) == AttentionMode::kExact;
  return &context_;
}

void DecodeStage::Apply(const Span& span, int64_t first_row) {
  const int64_t rows = std::ssize(span.tokens);
  const int64_t end = seq_->kv.tokens();
  if (end <= context_.prompt_tokens) {
    if (completion_.scores_prompt()) {
      const int64_t next = end - rows + 1 - std::ssize(prompt_.text.shared);
      const auto after = std::span(prompt_.text.own).subspan(next);
      completion_.ScorePrompt(first_row, after.first(std::min(rows, std::ssize(after))));
    }
    ReportPrompt();
    if (end < context_.prompt_tokens) return;

    model_.setup().Synchronize();
    double& rate = completion_.answer().stats.read_tokens_per_s;
    if (rate == 0) rate = stopwatch_.Rate(std::ssize(prompt_.text.own));
    context_.text = prompt_.text;
  }
  kept_rows_.resize(rows);
  std::iota(kept_rows_.begin(), kept_rows_.end(), first_row);
  if (completion_.room() > 0) Decode(first_row + rows - 1, end);
  if (completion_.room() == 0) return;
  worker_.speculator().Observe(context_, kept_rows_);
  context_.forced = completion_.steering().Forced();
}

void DecodeStage::ReportPrompt() const {
  model_.reporter().Report({Progress::Stage::kQuestion,
                            {},
                            seq_->kv.tokens() - std::ssize(prompt_.text.shared),
                            std::ssize(prompt_.text.own)});
}

void DecodeStage::Decode(int64_t row, int64_t position) {
  ModelRunner& runner = worker_.runner();
  TokenTree& tree = context_.tree;
  Stats& stats = completion_.answer().stats;
  stats.drafted += std::ssize(tree.drafts());
  const int64_t first_draft_row = row + 1;
  for (int32_t node = TokenTree::kRoot;; ++position) {
    const Picked picked = picker_->Next(runner, row, position, completion_.steering().Allowed());
    context_.text.own.push_back(picked.token);
    completion_.Push(picked, row);
    node = tree.Follow(node, picked.token);
    if (node == TokenTree::kNone || tree[node].draft == TokenTree::kNone) break;
    ++stats.accepted;
    if (completion_.room() == 0) break;
    row = first_draft_row + tree[node].draft;
    kept_rows_.push_back(row);
  }
  if (!tree.drafts().empty()) runner.Keep(row);
}

}  // namespace longhaul
