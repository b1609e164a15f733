#include "engine/search/query.h"

#include <algorithm>
#include <utility>

namespace longhaul {
namespace {

// The language model's word seldom outweighs a lead of this many logits.
constexpr float kDoubtfulMargin = 6;
// Each costs a short prompt, and one that ranks lower seldom wins.
constexpr size_t kMostDoubts = 3;

// How far a question needs the one before it.
enum class Need { kNone, kPerhaps, kSurely };

Need NeedOf(Analyser& analyser, std::string_view question) {
  int words = 0;
  bool refers = false;
  bool names = false;
  for (const Word& word : analyser.Words(question)) {
    // Any first word may have a capital.
    names = names || word.kind == Word::Kind::kWhole || (word.is_name && words + int{refers} > 0);
    words += word.kind == Word::Kind::kPart && !word.is_filler ? 1 : 0;
    refers = refers || word.refers;
  }
  if (words == 0 || (refers && words <= 2 && !names)) return Need::kSurely;
  return refers || words <= 4 ? Need::kPerhaps : Need::kNone;
}

// A follow-up is also searched for after the questions before it, as far as the one that has its
// subject.
std::vector<std::string> WordingsOf(const SearchIndex& index, const Query& query) {
  Analyser analyser(index.passages().language().code);
  const Need need = query.earlier.empty() ? Need::kNone : NeedOf(analyser, query.question);
  if (need == Need::kNone) return {query.question};
  std::string whole = query.question;
  for (const std::string& earlier : query.earlier) {
    whole.insert(0, earlier + ' ');
    if (NeedOf(analyser, earlier) != Need::kSurely) break;
  }
  if (need == Need::kSurely) return {whole};
  return {query.question, whole};
}

}  // namespace

std::vector<Ranking> Rank(const SearchIndex& index, const SearchModels& models,
                          const Query& query) {
  const Passages& passages = index.passages();
  std::vector<Ranking> rankings;
  std::vector<std::string> wordings = WordingsOf(index, query);
  if (!query.step.empty()) wordings.push_back(query.step);
  for (std::string& wording : wordings) {
    std::vector<Candidate> candidates = Ranker(index, wording).Rank(models, query.votes);
    // A chat's own questions are in its text, and match themselves best.
    std::erase_if(candidates, [&](const Candidate& one) {
      const std::string_view text = Slice(passages.text(), passages[one.passage].text);
      return std::ranges::find(query.earlier, text) != query.earlier.end();
    });
    rankings.push_back({std::move(wording), std::move(candidates), models.reranker != nullptr});
  }
  rankings.back().is_step = !query.step.empty();
  return rankings;
}

size_t CountDoubts(const Passages& passages, const Ranking& ranking) {
  size_t count = 0;
  for (const Candidate& one : ranking.candidates) {
    if (count == kMostDoubts || one.score < ranking.candidates[0].score - kDoubtfulMargin) break;
    if (passages[one.passage].kind != Passage::Kind::kProse) return 0;
    ++count;
  }
  return count > 1 ? count : 0;
}

// Both are logarithms of odds, so they add. No score falls, which keeps the others behind these.
void Settle(std::span<const float> logprobs, Ranking& ranking) {
  const float least = std::ranges::min(logprobs);
  for (size_t i = 0; i < logprobs.size(); ++i) ranking.candidates[i].score += logprobs[i] - least;
  std::ranges::stable_sort(ranking.candidates, std::greater(), &Candidate::score);
}

}  // namespace longhaul
