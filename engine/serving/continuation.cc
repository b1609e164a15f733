#include "engine/serving/continuation.h"

#include <algorithm>
#include <utility>

namespace longhaul {

Continuation::Continuation(const Model& model, std::shared_ptr<const Prefix> prefix,
                           const Transcript& prompt, int64_t retrieve_from)
    : prefix(std::move(prefix)), retrieve_from(retrieve_from) {
  const std::span<const int32_t> read = this->prefix->tokens;
  const AttentionPolicy& policy = model.policy();
  const int64_t most = std::min(std::ssize(read), retrieve_from);
  int64_t shared = policy.SharedTokens(read.first(most), prompt.shared);
  while (shared < most && read[shared] == prompt[shared]) ++shared;
  shared = RoundDown(shared, policy.block_tokens);
  text = {read.first(shared), prompt.From(shared)};
  model.CheckTokens(text.own);
}

Sequence Continuation::Fork(Worker& worker) const {
  Sequence seq = prefix->seq.Fork(std::ssize(text.shared) / worker.model().policy().block_tokens);
  if (seq.kv.tokens() < retrieve_from && !apart()) worker.Rejoin(seq, text.shared);
  seq.frame = frame;
  seq.retired = retired;
  return seq;
}

Claim Continuation::ClaimFor(int64_t answer_tokens, const std::optional<Sequence>& seq) const {
  return {text.size(), answer_tokens, seq ? seq->kv.tokens() : std::ssize(text.shared)};
}

Span Continuation::Rest(Sequence& seq, int64_t end) const {
  const int64_t position = seq.kv.tokens();
  const bool document = position < retrieve_from;
  const int64_t count = (document ? retrieve_from : end) - position;
  return {&seq, std::span(text.own).subspan(position - std::ssize(text.shared), count),
          !document ? mode
          : apart() ? AttentionMode::kNear
                    : AttentionMode::kWindow,
          document};
}

}  // namespace longhaul
