#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "engine/decode/completion.h"
#include "engine/retrieval/step.h"
#include "engine/runtime.h"
#include "engine/speculation/drafter.h"

namespace longhaul {

// One stage of a request, which runs one track. The scheduler calls it in the order below, and an
// Error from any call fails that request alone.
class Job {
 public:
  // The completion outlives it.
  explicit Job(Completion& completion) : completion_(completion) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  virtual Claim claim() const = 0;
  // False while a running job is reading what this one will share. It is asked again whenever a
  // reading may have gone.
  virtual bool Ready() { return true; }
  // Lets go of what it meant to share, in case that is what does not fit.
  virtual void GoAlone() {}

  virtual void Start(const Plan& plan) = 0;
  // True while another thread works for it, after waiting that long at most.
  virtual bool Busy(std::chrono::milliseconds /*patience*/) { return false; }
  // The tokens that it has to feed next with one reach, however many. None once it is done.
  virtual Span Pending() = 0;
  // Set while those are a token that it has just picked.
  virtual Guessing* guessing() { return nullptr; }
  // The first of them have been through a step, as `span`, from `first_row` on.
  virtual void Apply(const Span& span, int64_t first_row) = 0;
  // Gives the request's next stage, if it has one.
  virtual std::unique_ptr<Job> Finish() = 0;
  // In place of the rest, if it is cancelled after its start.
  virtual void Abandon() {}

  Completion& completion() const { return completion_; }

 private:
  Completion& completion_;
};

}  // namespace longhaul
