#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "engine/attention/batch_layout.h"
#include "engine/serving/admission.h"
#include "engine/speculation/drafter.h"

namespace longhaul {

// A claim, with what its sequence has by now, once there is one.
inline Claim Holding(Claim claim, const std::optional<Sequence>& seq) {
  if (seq) claim.cached_tokens = seq->kv.tokens();
  return claim;
}

// The work of a request in one of its states, on at most one sequence. The scheduler calls it in
// the order below, and an Error from any call fails that request alone.
class Stage {
 public:
  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  virtual Claim claim() const = 0;
  // False while a running request is prefilling what this one will share. It is asked again
  // whenever a prefix may have gone.
  virtual bool Ready() { return true; }
  // Lets go of what it meant to share, in case that is what does not fit.
  virtual void GoAlone() {}

  virtual void Start() = 0;
  // True while another thread works for it, after waiting that long at most.
  virtual bool Busy(std::chrono::milliseconds /*patience*/) { return false; }
  // The tokens that it has to feed next in one mode, however many. None once it is done.
  virtual Span Pending() { return {}; }
  // Set while those are a token that it has just picked.
  virtual DraftContext* draft_context() { return nullptr; }
  // The first of them have been through a step, as `span`, from `first_row` on.
  virtual void Apply(const Span& /*span*/, int64_t /*first_row*/) {}
  // In place of the rest, if it is cancelled or preempted after its start.
  virtual void Abandon() {}
};

}  // namespace longhaul
