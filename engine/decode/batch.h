// Runs a list of requests through the scheduler, and hands their results over in order.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/decode/job.h"
#include "engine/decode/shelf.h"
#include "longhaul/engine.h"

namespace longhaul {

// Makes one kind of request into work.
class JobSource {
 public:
  // As for StreamDecoder.
  virtual bool starts_text() const = 0;
  // The request's first stage. Throws kBadInput.
  virtual std::unique_ptr<Job> MakeJob(std::string_view text, Completion& completion) = 0;
  // Called after Damage, once every job is gone. The unfinished requests then start again.
  virtual void Mend() = 0;
  // Where its jobs leave their readings, if they make any.
  virtual Shelf* shelf() { return nullptr; }

 protected:
  ~JobSource() = default;
};

std::vector<Result> RunBatch(Runtime& runtime, JobSource& source, std::span<const Request> requests,
                             const BatchCallbacks& callbacks);

// Throws the request's error.
Answer RunAlone(Runtime& runtime, JobSource& source, std::string_view text,
                const TextCallback& on_text, const Options& options);

}  // namespace longhaul
