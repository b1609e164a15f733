#pragma once

#include <cstdint>

#include "engine/serving/core.h"
#include "engine/serving/scheduler.h"

namespace longhaul {

// The one way in: takes requests, steps the scheduler, and recovers from corrupt KV. It has no
// thread of its own, and while it lives nothing else runs the model.
//
// Its caller owns the requests, and watches them between steps. One that isn't done outlives it.
class Loop {
 public:
  // Until it ends, the prefix cache holds so many prefixes that nothing else uses.
  Loop(Core& core, int64_t kept_prefixes);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() { core_.prefixes.Clear(); }

  // It waits until there is room for it. One that is bad or could never fit is done at once, with
  // its error.
  void Submit(RequestState& request);
  void Cancel(RequestState& request);

  // A failure ends the requests that it touches. It throws only a cancellation, or what is no
  // Error, and then FailAll has to come before another step.
  void Step();
  void FailAll(const Error& error);

  int64_t waiting() const { return scheduler_.waiting(); }
  int64_t running() const { return scheduler_.running(); }
  int64_t size() const { return waiting() + running(); }

 private:
  void Recover(const Corruption& corruption);

  Core& core_;
  const Resident resident_;  // Of the engine's contexts.
  Scheduler scheduler_;
};

}  // namespace longhaul
