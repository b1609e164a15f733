// Tasks whose answer is in no one place.
#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <set>

#include "bench/tasks/tasks.h"

namespace longhaul::bench {
namespace {

constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";

// Those of five small letters or more, which an answer won't hold by chance.
std::vector<std::string> WordsOf(std::string_view prose) {
  std::set<std::string_view> words;
  for (size_t begin = 0, end = 0; end != prose.npos; begin = end + 1) {
    end = prose.find_first_of(" \n.,;", begin);
    const std::string_view word = prose.substr(begin, end - begin);
    if (word.size() >= 5 && word.find_first_not_of(kLetters) == word.npos) words.insert(word);
  }
  return {words.begin(), words.end()};
}

void AddMadeUpWords(std::vector<std::string>& words, int64_t count, int letters, Draw& draw) {
  std::set<std::string> known(words.begin(), words.end());
  while (std::ssize(words) < count) {
    const auto [word, fresh] = known.insert(draw.From(kLetters, letters));
    if (fresh) words.push_back(*word);
  }
}

}  // namespace

Trial MakeCommonWordsTrial(const Material& material, int64_t tokens, Draw draw) {
  constexpr int64_t kCommon = 10;
  const bool small = tokens < 3840;  // RULER's counts for lengths under 4K.
  std::vector<std::string> words = WordsOf(material.prose);
  draw.Shuffle(words);
  const Draw order = draw;
  return FitTo(tokens, material.count_tokens, tokens, "cwe", [&](int64_t rare) {
    AddMadeUpWords(words, kCommon + rare, 7, draw);
    std::vector<std::string_view> list;
    for (int64_t i = 0; i < kCommon + rare; ++i) {
      list.insert(list.end(), i < kCommon ? (small ? 6 : 30) : (small ? 1 : 3), words[i]);
    }
    Draw(order).Shuffle(list);
    std::string text;
    for (size_t i = 0; i < list.size(); ++i) text += fmt::format("{}. {} ", i + 1, list[i]);
    return Trial{text,
                 {{"cwe",
                   "Which 10 words occur most often in the numbered list?",
                   {words.begin(), words.begin() + kCommon},
                   120}}};
  });
}

// The word of rank k has a share of 1 / (k^2 zeta(2)). The first is only noise.
Trial MakeFrequentWordsTrial(const Material& material, int64_t tokens, Draw draw) {
  constexpr double kZeta = std::numbers::pi * std::numbers::pi / 6;
  std::vector<std::string> words = {"..."};
  AddMadeUpWords(words, std::max<int64_t>(8, tokens / 50), 6, draw);
  return FitTo(tokens, material.count_tokens, 2 * tokens, "fwe", [&](int64_t count) {
    std::vector<std::string_view> list;
    for (size_t rank = 1; rank <= words.size(); ++rank) {
      const double times = static_cast<double>(count) / static_cast<double>(rank * rank) / kZeta;
      list.insert(list.end(), static_cast<size_t>(times), words[rank - 1]);
    }
    Draw(draw).Shuffle(list);
    std::string text;
    for (const std::string_view word : list) text.append(word).append(" ");
    return Trial{text,
                 {{"fwe",
                   "Leaving out the dots, which three made-up words occur most often in the text?",
                   {words.begin() + 1, words.begin() + 4},
                   50}}};
  });
}

}  // namespace longhaul::bench
