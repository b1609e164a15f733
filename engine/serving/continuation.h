#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "engine/serving/admission.h"
#include "engine/serving/prefix.h"
#include "engine/speculation/transcript.h"

namespace longhaul {

// A prompt that goes on from a prefix, with which it shares its first stripes.
struct Continuation {
  // Keeps the tokens of `prompt` that it doesn't share. It shares none from `retrieve_from` on.
  Continuation(const Model& model, std::shared_ptr<const Prefix> prefix, const Transcript& prompt,
               int64_t retrieve_from);

  Sequence Fork(Worker& worker) const;
  // Of a stage that answers it, on that fork once there is one.
  Claim ClaimFor(int64_t answer_tokens, const std::optional<Sequence>& seq) const;
  // What a sequence still lacks of the first `end` tokens, as far as it has one mode.
  Span Rest(Sequence& seq, int64_t end) const;
  // Whether its own tokens stand apart from the text, and so from the text's chunks.
  bool apart() const { return mode == AttentionMode::kNear || frame.first_stripe > 0; }

  std::shared_ptr<const Prefix> prefix;
  Transcript text;
  int64_t retrieve_from;
  AttentionMode mode = AttentionMode::kRetrieve;  // From there on.
  std::span<const BlockRange> retired;            // These two are as for Sequence.
  Frame frame;
};

}  // namespace longhaul
