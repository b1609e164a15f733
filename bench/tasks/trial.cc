#include "bench/tasks/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "longhaul/error.h"

namespace longhaul::bench {

Trial Assemble(std::span<const std::string> filler, std::vector<Fact> facts,
               std::vector<Sample> samples) {
  std::ranges::stable_sort(facts, {}, &Fact::depth);
  Trial trial = {{}, std::move(samples)};
  size_t copied = 0;
  const auto copy_to = [&](size_t end) {
    for (; copied < std::min(end, filler.size()); ++copied) trial.text += filler[copied];
  };
  for (const Fact& fact : facts) {
    copy_to(static_cast<size_t>(fact.depth * static_cast<double>(filler.size() + 1)));
    trial.samples[fact.sample].offsets.push_back(trial.text.size());
    trial.text += fact.text;
  }
  copy_to(filler.size());
  return trial;
}

Trial FitTo(int64_t tokens, const TokenCounter& count, int64_t most_pieces, std::string_view source,
            const std::function<Trial(int64_t pieces)>& make) {
  Trial best = make(0);
  const int64_t bare = count(best.text);
  if (bare > tokens) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the facts of {} take {} tokens, and the length leaves room for {}",
                            best.samples.front().task, bare, tokens));
  }
  int64_t fits = 0;
  int64_t fitted = bare;
  int64_t too_many = most_pieces + 1;
  for (int64_t guess = 64; fits + 1 < too_many && fitted < tokens - tokens / 200;) {
    const int64_t pieces = std::clamp(guess, fits + 1, too_many - 1);
    Trial trial = make(pieces);
    const int64_t has = count(trial.text);
    if (has > tokens) {
      too_many = pieces;
    } else {
      best = std::move(trial);
      fits = pieces;
      fitted = has;
    }
    guess = pieces * (tokens - tokens / 400 - bare) / std::max<int64_t>(1, has - bare);
  }
  if (fits == most_pieces && fitted < tokens - tokens / 20) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} gives {} tokens, and {} are needed", source, fitted, tokens));
  }
  return best;
}

}  // namespace longhaul::bench
