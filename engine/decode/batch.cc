#include "engine/decode/batch.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "engine/decode/reader.h"
#include "engine/decode/scheduler.h"

namespace longhaul {
namespace {

// A request that has been taken up, and whose result hasn't been handed over.
struct Entry {
  std::optional<Completion> completion;
  std::optional<Error> refusal;
};

// Adds to `results` until it has them all. `streamed` is how much of the next one's text has been
// handed over.
void RunRest(Runtime& runtime, JobSource& source, std::span<const Request> requests,
             const BatchCallbacks& callbacks, std::vector<Result>& results, size_t& streamed) {
  std::deque<Entry> entries;
  Scheduler scheduler(runtime, source.shelf());
  while (results.size() < requests.size()) {
    // Only as many are tokenised as could run, since each may be the size of a book.
    while (results.size() + entries.size() < requests.size() &&
           scheduler.size() < runtime.setup().config.batch.size) {
      runtime.reporter().ThrowIfCancelled();
      const Request& request = requests[results.size() + entries.size()];
      Entry& entry = entries.emplace_back();
      try {
        Completion& completion =
            entry.completion.emplace(runtime, request.options, source.starts_text());
        scheduler.Submit(source.MakeJob(request.text, completion));
      } catch (const Error& error) {
        entry.refusal = error;
      }
    }
    scheduler.Step();

    for (; !entries.empty(); entries.pop_front()) {
      auto& [completion, refusal] = entries.front();
      const size_t index = results.size();
      if (refusal) {
        results.push_back({.error = refusal});
      } else {
        const std::string_view text = completion->answer().text;
        if (callbacks.on_text && text.size() > streamed)
          callbacks.on_text(index, text.substr(streamed));
        streamed = std::max(streamed, text.size());
        if (!completion->done()) break;
        results.push_back(std::move(completion->result()));
      }
      streamed = 0;
      if (callbacks.on_result) callbacks.on_result(index, results.back());
    }
  }
}

}  // namespace

std::vector<Result> RunBatch(Runtime& runtime, JobSource& source, std::span<const Request> requests,
                             const BatchCallbacks& callbacks) {
  std::vector<Result> results;
  results.reserve(requests.size());
  size_t streamed = 0;
  // A request that starts again gives the same text, so its stream just goes on.
  for (int mendings = 0;; ++mendings) {
    try {
      if (mendings > 0) source.Mend();
      RunRest(runtime, source, requests, callbacks, results, streamed);
      return results;
    } catch (const Damage&) {
      if (mendings == kMostMendings) throw;
    }
  }
}

Answer RunAlone(Runtime& runtime, JobSource& source, std::string_view text,
                const TextCallback& on_text, const Options& options) {
  const Request request = {std::string(text), options};
  BatchCallbacks callbacks;
  if (on_text)
    callbacks.on_text = [&](size_t /*index*/, std::string_view piece) { on_text(piece); };
  Result result = std::move(RunBatch(runtime, source, {&request, 1}, callbacks).front());
  if (result.error) throw Error(*result.error);
  return std::move(result.answer);
}

}  // namespace longhaul
