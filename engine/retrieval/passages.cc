#include "engine/retrieval/passages.h"

#include <algorithm>

#include "engine/retrieval/terms.h"
#include "engine/text/boundary.h"

namespace longhaul {
namespace {

// Besides its best, a finder proposes only what scores this share of it: a weak passage does more
// harm, by bringing in rival facts, than good.
constexpr float kNearBest = 0.8F;
constexpr size_t kMostProposals = 16;
// A sentence that shares a very rare word with a key needs only this share of the best key's score.
constexpr float kLinked = 0.4F;
constexpr size_t kMostLinked = 8;
// How far a passage may grow at each end to reach a sentence's or a line's.
constexpr int64_t kSnapBytes = 240;
constexpr int64_t kGapTokens = 2;  // Of the blank line after a passage.

struct Candidate {
  int64_t first = 0;  // Stripes.
  int64_t end = 0;
  ByteRange core;       // What is left of it without margins.
  bool is_key = false;  // Its core is, as for Passages::keys.
  float score = 0;
};

void ScaleToBest(std::vector<float>& scores) {
  float best = 0;
  for (const float score : scores) best = std::max(best, score);
  for (float& score : scores) score = score > 0 ? score / best : 0;
}

// The first stripes of a finder's best places, each `width` wide, leaving out those that touch a
// better one.
std::vector<int64_t> Propose(std::vector<float> scores, int64_t width) {
  std::vector<int64_t> places;
  while (places.size() < kMostProposals) {
    const int64_t best =
        std::max_element(scores.rbegin(), scores.rend()).base() - 1 - scores.begin();
    if (!(scores[best] >= kNearBest)) break;
    places.push_back(best);
    std::fill(scores.begin() + std::max<int64_t>(0, best - width),
              scores.begin() + std::min(std::ssize(scores), best + width + 1), 0.0F);
  }
  return places;
}

bool Overlap(ByteRange a, ByteRange b) { return a.begin < b.end && b.begin < a.end; }

// The bytes of some stripes, as far as they are in the document.
ByteRange BytesOf(const PassageSearch& search, int64_t first, int64_t end) {
  const auto byte_of = [&](int64_t stripe) {
    const std::vector<int64_t>& starts = search.encoding->starts;
    const int64_t token = std::max<int64_t>(0, stripe) * search.block_tokens;
    const int64_t byte = token < std::ssize(starts) ? starts[token] : search.document.end;
    return std::clamp(byte, search.document.begin, search.document.end);
  };
  return {byte_of(first), byte_of(end)};
}

// Takes `range` out to boundaries. Where retired text cuts it, the side with more of `core` stays.
ByteRange Widen(const PassageSearch& search, ByteRange range, ByteRange core,
                int64_t snap_bytes = kSnapBytes) {
  const int64_t offset = search.document.begin;
  const std::string_view text = search.prompt.substr(offset, search.document.end - offset);
  int64_t begin = offset + Snap(text, range.begin - offset, -1, snap_bytes);
  int64_t end = offset + Snap(text, range.end - offset, 1, snap_bytes);
  for (const ByteRange& retired : search.retired) {
    if (retired.end <= begin || retired.begin >= end) continue;
    if (retired.begin - core.begin > core.end - retired.end) {
      end = std::max(begin, retired.begin);
    } else {
      begin = std::min(end, retired.end);
    }
  }
  while (begin < end && IsSpace(search.prompt[end - 1])) --end;
  while (begin < end && IsSpace(search.prompt[begin])) ++begin;
  return {begin, end};
}

ByteRange SentenceAt(const PassageSearch& search, int64_t byte) {
  return Widen(search, {byte, byte + 1}, {byte, byte + 1});
}

// Of those that have a term in `range`.
ByteRange BestSentence(const PassageSearch& search, const TermFinder& terms, ByteRange range) {
  ByteRange best = {range.begin, range.begin};
  int64_t done = 0;
  for (const Hit& hit : terms.HitsIn(range)) {
    if (hit.byte < done) continue;
    const ByteRange sentence = SentenceAt(search, hit.byte);
    if (terms.Score(sentence) > terms.Score(best)) best = sentence;
    done = sentence.end;
  }
  return best;
}

// A second round, for facts that depend on each other: the sentences that a very rare word ties to
// `start`, and to those in turn, if they have enough of the question too.
std::vector<Candidate> FollowLinks(const PassageSearch& search, const TermFinder& terms,
                                   ByteRange start) {
  const float least = kLinked * terms.Score(start);
  std::vector<Candidate> chain = {{.core = start}};
  for (size_t from = 0; from < chain.size() && chain.size() <= kMostLinked; ++from) {
    for (const Hit& hit : terms.Links(chain[from].core)) {
      const ByteRange sentence = SentenceAt(search, hit.byte);
      const bool known = std::ranges::any_of(
          chain, [&](const Candidate& link) { return Overlap(link.core, sentence); });
      if (known || chain.size() > kMostLinked || terms.Score(sentence) < least) continue;
      chain.push_back({hit.stripe, hit.stripe + 1, sentence, true});
    }
  }
  return {chain.begin() + 1, chain.end()};
}

// The best first.
std::vector<Candidate> FindCandidates(const PassageSearch& search) {
  const TermFinder terms(search);
  std::vector<float> rare = terms.Scores();
  const float best = std::ranges::max(rare);
  const int64_t stripes = std::ssize(rare);
  std::vector<float> votes(search.first_voted);
  votes.insert(votes.end(), search.votes.begin(), search.votes.end());
  const int64_t end_voted = std::ssize(votes);
  votes.resize(stripes);
  ScaleToBest(rare);
  ScaleToBest(votes);

  std::vector<Candidate> candidates;
  for (const int64_t first : Propose(rare, 2)) {
    const ByteRange core = BestSentence(search, terms, BytesOf(search, first, first + 2));
    candidates.push_back(
        {first, std::min(stripes, first + 2), core, terms.Score(core) >= kNearBest * best});
  }
  if (!candidates.empty() && candidates.front().is_key) {
    const std::vector<Candidate> linked = FollowLinks(search, terms, candidates.front().core);
    candidates.insert(candidates.end(), linked.begin(), linked.end());
  }
  for (const int64_t first : Propose(votes, 1)) {
    const ByteRange bytes = BytesOf(search, first, first + 1);
    // Terms place a sentence more closely than votes do.
    const auto same = std::ranges::find_if(
        candidates, [&](const Candidate& other) { return Overlap(other.core, bytes); });
    candidates.push_back(
        {first, first + 1, same != candidates.end() ? same->core : Widen(search, bytes, bytes)});
  }

  // Both finders rank every candidate, by their best score in it or beside it. Where no votes could
  // go, the rare terms count twice. Else a fact in the window would lose to the best of the noise.
  for (int64_t stripe = 0; stripe < stripes; ++stripe) {
    if (stripe < search.first_voted || stripe >= end_voted) votes[stripe] = rare[stripe];
  }
  for (Candidate& candidate : candidates) {
    const int64_t from = std::max<int64_t>(0, candidate.first - 1);
    const int64_t to = std::min(stripes, candidate.end + 1);
    candidate.score = *std::max_element(votes.begin() + from, votes.begin() + to) +
                      *std::max_element(rare.begin() + from, rare.begin() + candidate.end);
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
  return candidates;
}

int64_t TokensOf(const PassageSearch& search, const std::vector<ByteRange>& ranges) {
  int64_t tokens = std::ssize(ranges) * kGapTokens;
  for (const ByteRange& range : ranges) {
    tokens += TokenAt(*search.encoding, range.end) - TokenAt(*search.encoding, range.begin);
  }
  return tokens;
}

// Adds `range`, merged into the best of the passages that it overlaps. False if over the budget.
bool TryAdd(const PassageSearch& search, ByteRange range, int64_t budget_tokens,
            std::vector<ByteRange>& passages) {
  if (range.begin == range.end) return false;
  std::vector<ByteRange> result;
  size_t place = passages.size();
  for (const ByteRange& other : passages) {
    if (other.begin > range.end || range.begin > other.end) {
      result.push_back(other);
      continue;
    }
    place = std::min(place, result.size());
    range = {std::min(range.begin, other.begin), std::max(range.end, other.end)};
  }
  result.insert(result.begin() + std::min(place, result.size()), range);
  if (TokensOf(search, result) > budget_tokens) return false;
  passages = result;
  return true;
}

}  // namespace

Passages FindPassages(const PassageSearch& search) {
  const Encoding& encoding = *search.encoding;
  if (TokenAt(encoding, search.document.begin) == TokenAt(encoding, search.document.end)) return {};
  const std::vector<Candidate> candidates = FindCandidates(search);
  Passages found;
  // Not if the best place is another, which they would push away from the question.
  const auto first = std::ranges::find(candidates, true, &Candidate::is_key);
  if (first != candidates.end() && first->core == candidates.front().core) {
    for (const Candidate& candidate : candidates) {
      if (candidate.is_key) TryAdd(search, candidate.core, search.budget_tokens / 4, found.keys);
    }
  }
  const int64_t budget = search.budget_tokens - TokensOf(search, found.keys);

  // An answer may need many places, so their cores come before anyone's margins.
  std::vector<ByteRange>& passages = found.passages;
  passages = found.keys;
  for (const Candidate& candidate : candidates) {
    if (!passages.empty()) {
      TryAdd(search, candidate.core, budget / 2, passages);
    } else if (!TryAdd(search, candidate.core, budget, passages)) {
      // Rather than have nothing, the best goes without whole sentences.
      const ByteRange bytes = BytesOf(search, candidate.first, candidate.end);
      TryAdd(search, Widen(search, bytes, bytes, 3), budget, passages);
    }
  }
  for (const Candidate& candidate : candidates) {
    const ByteRange wide = BytesOf(search, candidate.first - 1, candidate.end + 1);
    TryAdd(search, Widen(search, wide, candidate.core), budget, passages);
  }
  return found;
}

}  // namespace longhaul
