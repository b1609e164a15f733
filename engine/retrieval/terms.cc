#include "engine/retrieval/terms.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "engine/text/utf8.h"
#include "kernels/integers.h"

namespace longhaul {
namespace {

// A word that is in more stripes than this doesn't tie two places together.
constexpr int32_t kMostLinkedStripes = 3;

// Calls visit(range, word in lower case). Only inside a word is a '-' or a '_' part of it.
template <typename Visit>
void ForEachWord(std::string_view text, ByteRange within, const Visit& visit) {
  const auto is_letter = [&](int64_t at) {
    if (at >= within.end) return false;
    const auto c = static_cast<unsigned char>(text[at]);
    if (c < 0x80) return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    return !IsContinuation(text[at]) && IsWordChar(CharAt(text, at));
  };
  const auto joins = [&](int64_t at) {
    return at < within.end && (text[at] == '-' || text[at] == '_') && is_letter(at + 1);
  };
  std::string word;
  for (int64_t at = within.begin; at < within.end; ++at) {
    const int64_t begin = at;
    while (is_letter(at) || (at > begin && joins(at))) {
      at += static_cast<int64_t>(CharBytes(text[at]));
    }
    if (at == begin) continue;
    word = text.substr(begin, at - begin);
    for (char& c : word) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    visit(ByteRange{begin, at}, word);
  }
}

// Collects the hits of terms, outside retired text.
class Tally {
 public:
  explicit Tally(const PassageSearch& search) : search_(search) {}

  // Makes terms of the words in `range` of `text`, and finds them in the document.
  void FindWords(std::string_view text, ByteRange range) {
    ForEachWord(text, range, [&](ByteRange /*place*/, const std::string& word) {
      if (!words_.contains(word)) words_[word] = NewTerm();
    });
    ForEachWord(search_.prompt, search_.document, [&](ByteRange place, const std::string& word) {
      if (const auto found = words_.find(word); found != words_.end()) {
        // Its first token may start with the space before it.
        Add(found->second, place.begin, TokenOver(*search_.encoding, place.begin));
      }
    });
  }

  bool Found(const std::string& word) const { return stripes[words_.at(word)] > 0; }

  void Forget(const std::string& word) {
    if (const auto found = words_.find(word); found != words_.end()) stripes[found->second] = 0;
  }

  void FindTokens(std::span<const int32_t> tokens) {
    std::unordered_map<int32_t, int32_t> terms;
    for (const int32_t token : tokens) {
      if (!terms.contains(token)) terms[token] = NewTerm();
    }
    const Encoding& encoding = *search_.encoding;
    const int64_t end = TokenAt(encoding, search_.document.end);
    for (int64_t i = TokenAt(encoding, search_.document.begin); i < end; ++i) {
      if (const auto found = terms.find(encoding.ids[i]); found != terms.end()) {
        Add(found->second, encoding.starts[i], i);
      }
    }
  }

  std::vector<Hit> hits;
  std::vector<int32_t> stripes;  // By term: how many have it.

 private:
  int32_t NewTerm() {
    stripes.push_back(0);
    last_stripes_.push_back(-1);
    return static_cast<int32_t>(stripes.size()) - 1;
  }

  void Add(int32_t term, int64_t byte, int64_t token) {
    const auto retired = std::ranges::upper_bound(search_.retired, byte, {}, &ByteRange::end);
    if (retired != search_.retired.end() && retired->begin <= byte) return;
    const auto stripe = static_cast<int32_t>(token / search_.block_tokens);
    if (std::exchange(last_stripes_[term], stripe) != stripe) ++stripes[term];
    hits.push_back({byte, stripe, term});
  }

  const PassageSearch& search_;
  std::unordered_map<std::string, int32_t> words_;
  std::vector<int32_t> last_stripes_;
};

}  // namespace

TermFinder::TermFinder(const PassageSearch& search)
    : search_(search),
      stripes_(CeilDiv(TokenAt(*search.encoding, search.document.end), search.block_tokens)) {
  const ByteRange whole = {0, std::ssize(search.question)};
  Tally tally(search);
  tally.FindWords(search.question, whole);

  const Encoding& question = *search.question_encoding;
  std::vector<int32_t> others;
  int64_t next = 0;
  const auto take_until = [&](int64_t end) {
    for (; next < end; ++next) others.push_back(question.ids[next]);
  };
  ForEachWord(search.question, whole, [&](ByteRange place, const std::string& word) {
    if (!tally.Found(word)) return;
    take_until(TokenOver(question, place.begin));
    next = TokenAt(question, place.end);
  });
  take_until(std::ssize(question.ids));
  tally.FindTokens(others);

  hits_ = std::move(tally.hits);
  std::ranges::stable_sort(hits_, {}, &Hit::byte);
  for (const int32_t stripes : tally.stripes) {
    const float idf =
        std::log(static_cast<float>(stripes_) / static_cast<float>(std::max(1, stripes)));
    weights_.push_back(idf * idf);
  }
}

std::vector<float> TermFinder::Scores() const {
  std::vector<float> scores(stripes_);
  std::vector<int32_t> last_stripes(weights_.size(), -1);
  for (const Hit& hit : hits_) {
    const int32_t last = std::exchange(last_stripes[hit.term], hit.stripe);
    if (last < hit.stripe) scores[hit.stripe] += weights_[hit.term];
    if (last < hit.stripe - 1) scores[hit.stripe - 1] += weights_[hit.term];
  }
  return scores;
}

std::span<const Hit> TermFinder::HitsIn(ByteRange range) const {
  return {std::ranges::lower_bound(hits_, range.begin, {}, &Hit::byte),
          std::ranges::lower_bound(hits_, range.end, {}, &Hit::byte)};
}

float TermFinder::Score(ByteRange range) const {
  std::set<int32_t> seen;
  float score = 0;
  for (const Hit& hit : HitsIn(range))
    score += seen.insert(hit.term).second ? weights_[hit.term] : 0;
  return score;
}

std::vector<Hit> TermFinder::Links(ByteRange range) const {
  Tally tally(search_);
  tally.FindWords(search_.prompt, range);
  ForEachWord(search_.question, {0, std::ssize(search_.question)},
              [&](ByteRange /*place*/, const std::string& word) { tally.Forget(word); });
  std::erase_if(tally.hits, [&](const Hit& hit) {
    return tally.stripes[hit.term] == 0 || tally.stripes[hit.term] > kMostLinkedStripes;
  });
  return std::move(tally.hits);
}

}  // namespace longhaul
