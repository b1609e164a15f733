#include "engine/search/ranking.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/common/boundary.h"
#include "engine/search/code_lines.h"
#include "engine/search/lines.h"

namespace longhaul {
namespace {

constexpr size_t kListed = 64;
constexpr int64_t kMostCoreBytes = 400;

// These add to words that count already.
constexpr float kPhraseWeight = 0.3F;
constexpr float kDefinedPartWeight = 0.5F;

// The reranker has the most say, but knows little of identifiers, numbers and tables. So these are
// added to its logit: for a finder's first place, and for having all of the question's terms.
constexpr float kFusedLogits = 2;
constexpr float kTermLogits = 4;

// People don't always give a name its capitals. Two words that the text has together in only a
// place or two are as good as one.
void MarkRarePhrases(const SearchIndex& index, std::vector<Word>& words) {
  std::array<Word*, 2> parts = {};
  for (Word& word : words) {
    if (word.kind == Word::Kind::kPart) parts = {parts[1], &word};
    if (word.kind != Word::Kind::kPhrase || word.is_filler) continue;
    const int32_t passages = index.PassagesWith(word.term);
    if (passages == 0 || passages > 2) continue;
    word.is_name = parts[0]->is_name = parts[1]->is_name = true;
  }
}

}  // namespace

std::vector<int32_t> Best(std::span<const float> scores, size_t count) {
  std::vector<int32_t> places;
  for (int32_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > 0) places.push_back(i);
  }
  count = std::min(count, places.size());
  std::ranges::partial_sort(places, places.begin() + count, {},
                            [&](int32_t i) { return std::pair(-scores[i], i); });
  places.resize(count);
  return places;
}

std::vector<float> Fuse(std::span<const std::vector<int32_t>> lists, int32_t passages) {
  // Smaller than the usual 60, so that what only one finder sees, but puts first, is still read.
  constexpr float kRankOffset = 10;
  std::vector<float> scores(passages);
  for (const std::vector<int32_t>& list : lists) {
    float rank = 0;
    for (const int32_t passage : list) scores[passage] += kRankOffset / (kRankOffset + rank++);
  }
  return scores;
}

Ranker::Ranker(const SearchIndex& index, std::string question)
    : index_(index), question_(std::move(question)), analyser_(index.passages().language().code) {
  const auto add = [&](const Word& word, float weight) {
    if (std::ranges::find(terms_, word.term, &WeightedTerm::term) != terms_.end()) return;
    const int32_t passages = index.PassagesWith(word.term);
    const WeightedTerm term = {word.term, weight * index.RarityOf(passages)};
    if (passages > 0) terms_.push_back(term);
    if (passages > 0 && word.is_name) names_.push_back(term);
    if (passages > 0 || word.kind == Word::Kind::kPart) weight_ += term.weight;
  };
  std::vector<Word> words = analyser_.Words(question_);
  const bool only_fillers = std::ranges::all_of(words, &Word::is_filler);
  MarkRarePhrases(index, words);
  for (const Word& word : words) {
    if (word.is_filler && !only_fillers) continue;
    const bool is_phrase = word.kind == Word::Kind::kPhrase;
    add(word, is_phrase ? kPhraseWeight : 1);
    if (!is_phrase) add({Analyser::Defining(word.term), Word::Kind::kWhole}, kDefinedPartWeight);
  }
  for (const std::string_view name : IdentifiersOf(question_)) {
    add({Analyser::DefinitionOf(name), Word::Kind::kWhole}, 1);
  }
  bm25_ = index.Bm25(terms_);
}

std::vector<int32_t> Ranker::ByWords() const {
  // Terms that most passages have would order those by little but their length.
  constexpr float kLeastShare = 0.05F;
  std::vector<int32_t> best = Best(bm25_, kListed);
  std::erase_if(best, [&](int32_t one) { return bm25_[one] < kLeastShare * weight(); });
  return best;
}

std::vector<int32_t> Ranker::ByMeaning(const SearchModels& models) const {
  if (!index_.IsOf(models.embedder)) return {};
  return Best(index_.Cosines(Embedding(models.embedder->EmbedQuery(question_))), kListed);
}

std::vector<int32_t> Ranker::ByVotes(std::span<const Vote> votes) const {
  const Passages& passages = index_.passages();
  std::vector<float> scores(passages.size());
  for (const Vote& vote : votes) {
    for (int32_t i = passages.At(vote.text.begin);
         i < passages.size() && passages[i].text.begin < vote.text.end; ++i) {
      const int64_t bytes = std::min(vote.text.end, passages[i].text.end) -
                            std::max(vote.text.begin, passages[i].text.begin);
      const auto share =
          static_cast<float>(bytes) / static_cast<float>(vote.text.end - vote.text.begin);
      scores[i] = std::max(scores[i], vote.votes * share);
    }
  }
  return Best(scores, kListed);
}

std::vector<float> Ranker::Logits(const SearchModels& models,
                                  std::span<const int32_t> passages) const {
  if (models.reranker == nullptr) return std::vector<float>(passages.size());
  std::vector<std::string> texts;
  for (const int32_t passage : passages) texts.push_back(index_.passages().ForSearch(passage));
  return models.reranker->Score(question_, texts);
}

std::vector<Term> Ranker::TermsOf(std::string_view text) {
  std::vector<Term> terms;
  for (const Word& word : analyser_.Words(text)) terms.push_back(word.term);
  std::ranges::sort(terms);
  return terms;
}

std::vector<Term> Ranker::TermsOf(int32_t passage) {
  std::vector<Term> terms = TermsOf(index_.passages().ForSearch(passage));
  analyser_.AddDefinitions(index_.passages().Definitions(passage), terms);
  std::ranges::sort(terms);
  return terms;
}

Candidate Ranker::Examine(int32_t passage) {
  const Passages& passages = index_.passages();
  const auto focus_of = [&](const std::vector<Term>& own) {
    float weight = 0;
    for (const WeightedTerm& term : terms_) {
      weight += std::ranges::binary_search(own, term.term) ? term.weight : 0;
    }
    return weight / this->weight();
  };
  Candidate candidate = {passage, passages[passage].text};
  if (passages[passage].kind != Passage::Kind::kProse) {
    candidate.focus = focus_of(TermsOf(passage));
    return candidate;
  }
  const std::string title = passages.SearchTitle(passage);
  for (const ByteRange& sentence : SentencesOf(passages.text(), candidate.core, kMostCoreBytes)) {
    const std::string_view text = Slice(passages.text(), sentence);
    const float focus = focus_of(TermsOf(title + std::string(text)));
    if (focus <= candidate.focus) continue;
    candidate.focus = focus;
    candidate.core = {sentence.begin, sentence.begin + Trimmed(text).end};
  }
  return candidate;
}

std::vector<Candidate> Ranker::Rank(const SearchModels& models, std::span<const Vote> votes) {
  const std::vector<std::vector<int32_t>> lists = {ByWords(), ByMeaning(models), ByVotes(votes)};
  const std::vector<float> fused = Fuse(lists, index_.passages().size());
  const std::vector<int32_t> best = Best(fused, kCandidates);
  const std::vector<float> logits = Logits(models, best);
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < best.size(); ++i) {
    Candidate& candidate = candidates.emplace_back(Examine(best[i]));
    candidate.logit = logits[i];
    candidate.nearest = !lists[1].empty() && lists[1].front() == best[i];
    candidate.score = logits[i] + kFusedLogits * fused[best[i]] +
                      kTermLogits * (bm25_[best[i]] / weight() + candidate.focus);
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  return candidates;
}

}  // namespace longhaul
