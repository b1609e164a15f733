#include "engine/retrieval/passages.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "engine/text/utf8.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

// Besides its best, a finder proposes only what scores this share of it: a weak passage does more
// harm, by bringing in rival facts, than good.
constexpr float kNearBest = 0.8F;
constexpr size_t kMostProposals = 16;
// How far a passage may grow at each end to reach a sentence's or a line's.
constexpr int64_t kSnapBytes = 240;

struct Candidate {
  int64_t first = 0;  // Stripes.
  int64_t end = 0;
  float score = 0;
};

// By stripe: the squared inverse document frequencies of the question's tokens that occur in it or
// in the next.
std::vector<float> RareTokenScores(const PassageSearch& search, int64_t first, int64_t end) {
  struct Term {
    int64_t stripes = 0;
    int64_t last_seen = -1;
  };
  std::unordered_map<int32_t, Term> terms;
  for (const int32_t token : search.question) terms[token];
  struct Occurrence {
    int64_t stripe;
    bool in_previous;
    const Term* term;
  };
  std::vector<Occurrence> occurrences;
  auto retired = search.retired.begin();
  for (int64_t i = first; i < end; ++i) {
    const int64_t byte = search.encoding->starts[i];
    while (retired != search.retired.end() && retired->end <= byte) ++retired;
    if (retired != search.retired.end() && retired->begin <= byte) continue;
    const auto found = terms.find(search.encoding->ids[i]);
    const int64_t stripe = i / search.block_tokens;
    if (found == terms.end() || found->second.last_seen == stripe) continue;
    Term& term = found->second;
    occurrences.push_back({stripe, term.last_seen == stripe - 1, &term});
    term.last_seen = stripe;
    ++term.stripes;
  }
  std::vector<float> scores(CeilDiv(end, search.block_tokens));
  for (const auto& [stripe, in_previous, term] : occurrences) {
    const float idf =
        std::log(static_cast<float>(scores.size()) / static_cast<float>(term->stripes));
    scores[stripe] += idf * idf;
    if (!in_previous) scores[stripe - 1] += idf * idf;
  }
  return scores;
}

void ScaleToBest(std::vector<float>& scores) {
  float best = 0;
  for (const float score : scores) best = std::max(best, score);
  for (float& score : scores) score = score > 0 ? score / best : 0;
}

// Adds a finder's best places, each `width` stripes, leaving out those that touch a better one.
void Propose(std::vector<float> scores, int64_t width, std::vector<Candidate>& candidates) {
  const int64_t stripes = std::ssize(scores);
  for (size_t count = 0; count < kMostProposals; ++count) {
    const int64_t best =
        std::max_element(scores.rbegin(), scores.rend()).base() - 1 - scores.begin();
    if (!(scores[best] >= kNearBest)) return;
    candidates.push_back({best, std::min(stripes, best + width)});
    std::fill(scores.begin() + std::max<int64_t>(0, best - width),
              scores.begin() + std::min(stripes, best + width + 1), 0.0F);
  }
}

bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\t'; }

// How well a passage would start or end at `at`.
enum class Boundary { kNone, kCharacter, kWord, kLine, kSentence };

Boundary BoundaryAt(std::string_view text, size_t at) {
  if (at == 0 || at == text.size()) return Boundary::kSentence;
  if (IsContinuation(text[at])) return Boundary::kNone;
  std::string_view before = text.substr(0, at);
  for (const std::string_view stop : {"\n\n", "。", "！", "？"}) {
    if (before.ends_with(stop)) return Boundary::kSentence;
  }
  if (!IsSpace(text[at])) return Boundary::kCharacter;
  for (const std::string_view closer : {")", "\"", "'", "”", "’"}) {
    if (before.ends_with(closer)) before.remove_suffix(closer.size());
  }
  if (before.ends_with('.') || before.ends_with('!') || before.ends_with('?')) {
    return Boundary::kSentence;
  }
  return text[at] == '\n' ? Boundary::kLine : Boundary::kWord;
}

// The nearest of the best boundaries within `reach` bytes, going one way.
int64_t Snap(std::string_view text, int64_t at, int64_t direction, int64_t reach) {
  int64_t best = at;
  for (int64_t i = at; i >= 0 && i <= std::ssize(text) && std::abs(i - at) <= reach;
       i += direction) {
    if (BoundaryAt(text, i) > BoundaryAt(text, best)) best = i;
  }
  return best;
}

ByteRange Widen(const PassageSearch& search, const Candidate& candidate, int64_t stripes,
                int64_t snap_bytes) {
  const ByteRange document = search.document;
  const std::string_view text = search.prompt.substr(document.begin, document.end - document.begin);
  const auto byte_of = [&](int64_t stripe) {
    const std::vector<int64_t>& starts = search.encoding->starts;
    const int64_t token = std::max<int64_t>(0, stripe) * search.block_tokens;
    const int64_t byte = token < std::ssize(starts) ? starts[token] : document.end;
    return std::clamp(byte, document.begin, document.end) - document.begin;
  };
  int64_t begin = Snap(text, byte_of(candidate.first - stripes), -1, snap_bytes);
  int64_t end = Snap(text, byte_of(candidate.end + stripes), 1, snap_bytes);
  // Where retired text cuts it, the side with more of the candidate stays.
  for (const ByteRange& retired : search.retired) {
    const int64_t from = retired.begin - document.begin;
    const int64_t to = retired.end - document.begin;
    if (to <= begin || from >= end) continue;
    if (from - byte_of(candidate.first) > byte_of(candidate.end) - to) {
      end = std::max(begin, from);
    } else {
      begin = std::min(end, to);
    }
  }
  while (begin < end && IsSpace(text[end - 1])) --end;
  while (begin < end && IsSpace(text[begin])) ++begin;
  return {document.begin + begin, document.begin + end};
}

// Adds `range`, merged into the best of the passages that it overlaps. False if over the budget.
bool TryAdd(const PassageSearch& search, ByteRange range, std::vector<ByteRange>& passages) {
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
  if (range.begin < range.end)
    result.insert(result.begin() + std::min(place, result.size()), range);
  int64_t tokens = 0;
  for (const ByteRange& passage : result) {
    tokens += TokenAt(*search.encoding, passage.end) - TokenAt(*search.encoding, passage.begin);
  }
  if (tokens > search.budget_tokens) return false;
  passages = result;
  return true;
}

}  // namespace

int64_t TokenAt(const Encoding& encoding, int64_t byte) {
  return std::lower_bound(encoding.starts.begin(), encoding.starts.end(), byte) -
         encoding.starts.begin();
}

std::vector<ByteRange> FindPassages(const PassageSearch& search) {
  const int64_t first = TokenAt(*search.encoding, search.document.begin);
  const int64_t end = TokenAt(*search.encoding, search.document.end);
  if (first == end) return {};
  std::vector<float> rare = RareTokenScores(search, first, end);
  std::vector<float> votes(search.first_voted);
  votes.insert(votes.end(), search.votes.begin(), search.votes.end());
  const int64_t end_voted = std::ssize(votes);
  votes.resize(rare.size());
  ScaleToBest(rare);
  ScaleToBest(votes);

  std::vector<Candidate> candidates;
  Propose(rare, 2, candidates);
  Propose(votes, 1, candidates);
  // Both finders rank every candidate, by their best score in it or beside it. Where no votes could
  // go, the rare tokens count twice. Else a fact in the window would lose to the best of the noise.
  for (int64_t stripe = 0; stripe < std::ssize(votes); ++stripe) {
    if (stripe < search.first_voted || stripe >= end_voted) votes[stripe] = rare[stripe];
  }
  for (Candidate& candidate : candidates) {
    const int64_t from = std::max<int64_t>(0, candidate.first - 1);
    const int64_t to = std::min(std::ssize(votes), candidate.end + 1);
    candidate.score = *std::max_element(votes.begin() + from, votes.begin() + to) +
                      *std::max_element(rare.begin() + from, rare.begin() + candidate.end);
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.score > b.score; });

  std::vector<ByteRange> passages;
  for (const Candidate& candidate : candidates) {
    // Rather than have nothing, the best goes without its margins.
    if (!TryAdd(search, Widen(search, candidate, 1, kSnapBytes), passages) && passages.empty()) {
      TryAdd(search, Widen(search, candidate, 0, 3), passages);
    }
  }
  return passages;
}

}  // namespace longhaul
