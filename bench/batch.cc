// Half of the questions run alone before the batch and half after it, so that a machine which
// drifts moves both sides. Nothing drafts.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "engine/api/blocking.h"
#include "engine/serving/loop.h"
#include "io/checksum.h"

namespace longhaul::bench {
namespace {

constexpr std::array kBatchQuestions = {"Who is speaking first?",
                                        "Where does this take place?",
                                        "Summarise the text.",
                                        "Which people are named?",
                                        "What is the mood of the text?",
                                        "What do the characters disagree about?",
                                        "When is it set?",
                                        "What might happen next?",
                                        "Describe the writer's style.",
                                        "Who has the highest rank?",
                                        "What does the text say about families?",
                                        "Is anyone being dishonest?",
                                        "Suggest a title for it.",
                                        "What news is discussed?",
                                        "Which character would you trust?",
                                        "What is the last thing that happens?"};

struct Timing {
  void Add(const Timing& other) {
    total_s += other.total_s;
    decoding_s += other.decoding_s;
    decoded += other.decoded;
  }
  double rate() const { return static_cast<double>(decoded) / decoding_s; }

  double total_s = 0;
  // Of the steps in which every sequence was decoding.
  double decoding_s = 0;
  int64_t decoded = 0;
};

Timing Run(Core& core, const PinnedText& context, int64_t first, int64_t count,
           std::vector<std::vector<float>>& logprobs) {
  const Stopwatch whole;
  std::deque<RequestState> requests;
  Loop loop(core, 0);
  for (int64_t i = first; i < first + count; ++i) {
    const std::string question =
        fmt::format("Question {}: {}", i + 1, kBatchQuestions[i % kBatchQuestions.size()]);
    loop.Submit(
        requests.emplace_back(std::make_shared<Input>(QuestionInput(core, context, {question}))));
  }
  const auto tokens = [&] {
    int64_t sum = 0;
    for (RequestState& request : requests) sum += std::ssize(request.result().answer.tokens);
    return sum;
  };
  Timing timing;
  while (loop.size() > 0) {
    const bool decoding = std::none_of(requests.begin(), requests.end(), [](RequestState& one) {
      return one.result().answer.tokens.empty();
    });
    const int64_t before = tokens();
    const Stopwatch step;
    loop.Step();
    if (decoding) timing.Add({0, step.seconds(), tokens() - before});
    for (RequestState& request : requests) {
      if (request.result().error) throw Error(*request.result().error);
    }
  }
  for (RequestState& request : requests) logprobs.push_back(request.result().answer.logprobs);
  timing.total_s = whole.seconds();
  return timing;
}

}  // namespace

void RunBatching(Session& session, int64_t tokens) {
  const std::string& text = session.RequireText();
  const std::string key = session.Key(fmt::format("batch {}", tokens));
  if (session.Repeats(key)) return;
  Config own = session.config;
  own.speculation = {.mode = "off"};
  own.sampling.max_tokens = std::clamp<int64_t>(own.sampling.max_tokens, 2, 48);
  own.sampling.ignore_eos = true;
  Core core(own, session.monitor);
  const PinnedText context =
      ReadText(core, Document::FromText(text.substr(0, BytesOfTokens(own, text, tokens)), "text"));

  const int64_t count = own.batch.size;
  std::vector<std::vector<float>> alone_logprobs;
  std::vector<std::vector<float>> batch_logprobs;
  Timing alone;
  Timing batch;
  for (int64_t i = 0; i < count; ++i) {
    if (i == count / 2) batch = Run(core, context, 0, count, batch_logprobs);
    alone.Add(Run(core, context, i, 1, alone_logprobs));
  }
  if (alone_logprobs != batch_logprobs) {
    throw Error(ErrorCode::kNumeric, "batching changed an answer");
  }

  fmt::print("{}: {} questions on {} tokens, {} tokens an answer, logprobs {:016x}\n",
             core.model.setup().files->name(), count, context.tokens(), own.sampling.max_tokens,
             Checksum(std::as_bytes(std::span(batch_logprobs.front()))));
  fmt::print("{:34}{:>8}{:>8}{:>7}\n", "", "alone", "batch", "ratio");
  fmt::print("{:34}{:8.1f}{:8.1f}{:7.2f}\n", "decoding, tokens/s", alone.rate(), batch.rate(),
             batch.rate() / alone.rate());
  fmt::print("{:34}{:8.1f}{:8.1f}{:7.2f}\n", "with reading the questions, s", alone.total_s,
             batch.total_s, alone.total_s / batch.total_s);
  session.journal.Add("batch", key,
                      {{"tokens", tokens},
                       {"questions", count},
                       {"alone_tokens_per_s", alone.rate()},
                       {"batch_tokens_per_s", batch.rate()},
                       {"ratio", batch.rate() / alone.rate()}});
}

}  // namespace longhaul::bench
