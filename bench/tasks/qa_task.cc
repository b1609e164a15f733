// Questions from a file, with their paragraphs among others from it.
#include <fmt/core.h>

#include <numeric>
#include <set>

#include "bench/tasks/tasks.h"
#include "longhaul/error.h"

namespace longhaul::bench {
namespace {

std::vector<size_t> Shuffled(size_t count, Draw& draw) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  draw.Shuffle(numbers);
  return numbers;
}

}  // namespace

Trial MakeQaTrial(const Material& material, const Recipe& recipe, int64_t tokens,
                  std::span<const Order> orders, Draw draw) {
  const QaSet& set = orders.front().task == "qa_1" ? material.squad : material.hotpot;
  if (recipe.samples > std::ssize(set.questions)) {
    throw Error(ErrorCode::kBadInput, fmt::format("--qa has {} questions, and --samples is {}",
                                                  set.questions.size(), recipe.samples));
  }
  Draw at_every_length(std::to_string(recipe.seed));
  const std::vector<size_t> picks = Shuffled(set.questions.size(), at_every_length);

  std::vector<Fact> facts;
  std::vector<Sample> samples;
  std::set<size_t> used;
  std::vector<size_t> others;  // The likeliest to mislead come first.
  for (const Order& order : orders) {
    const QaQuestion& question = set.questions[picks[order.number]];
    for (const size_t paragraph : question.paragraphs) {
      if (!used.insert(paragraph).second) continue;
      facts.push_back({set.paragraphs[paragraph] + "\n\n", draw.Share(), samples.size()});
    }
    others.insert(others.end(), question.related.begin(), question.related.end());
    samples.push_back(
        {order.task, question.text + "\nAnswer in a few words.", question.answers, 32, true});
  }
  draw.Shuffle(others);
  for (const size_t paragraph : Shuffled(set.paragraphs.size(), draw)) others.push_back(paragraph);
  std::erase_if(others, [&](size_t paragraph) { return !used.insert(paragraph).second; });

  return FitTo(tokens, material.count_tokens, std::ssize(others), "--qa", [&](int64_t pieces) {
    std::vector<std::string> filler(pieces);
    for (int64_t i = 0; i < pieces; ++i) filler[i] = set.paragraphs[others[i]] + "\n\n";
    Draw(draw).Shuffle(filler);
    return Assemble(filler, facts, samples);
  });
}

}  // namespace longhaul::bench
