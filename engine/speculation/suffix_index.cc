#include "engine/speculation/suffix_index.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace longhaul {
namespace {

// How many tokens before `a_end` equal those before `b_end`.
template <typename A, typename B>
int64_t Common(const A& a, int64_t a_end, const B& b, int64_t b_end) {
  const int64_t most = std::min({a_end, b_end, Match::kLongest});
  int64_t count = 0;
  while (count < most && a[a_end - 1 - count] == b[b_end - 1 - count]) ++count;
  return count;
}

// Negative, 0 or positive, as the tokens before `a_end` sort against those before `b_end`.
template <typename A, typename B>
int64_t Compare(const A& a, int64_t a_end, const B& b, int64_t b_end) {
  const int64_t count = Common(a, a_end, b, b_end);
  if (count == Match::kLongest) return 0;
  if (count == a_end || count == b_end) return a_end - b_end;
  return int64_t{a[a_end - 1 - count]} - b[b_end - 1 - count];
}

}  // namespace

SuffixIndex::SuffixIndex(std::span<const int32_t> tokens)
    : tokens_(tokens),
      order_(std::min<size_t>(tokens.size(), std::numeric_limits<uint32_t>::max())) {
  std::iota(order_.begin(), order_.end(), 1);
  std::sort(order_.begin(), order_.end(), [&](uint32_t a, uint32_t b) {
    const int64_t order = Compare(tokens, a, tokens, b);
    return order != 0 ? order < 0 : a < b;
  });
}

Match SuffixIndex::Find(const Transcript& text) const {
  const auto after = std::partition_point(order_.begin(), order_.end(), [&](uint32_t end) {
    return Compare(tokens_, end, text, text.size()) <= 0;
  });
  // The longest is next to where the text would go.
  Match best;
  const auto consider = [&](uint32_t end) {
    const int64_t tokens = Common(tokens_, end, text, text.size());
    if (tokens > best.tokens && end < text.size()) best = {end, tokens};
  };
  if (after != order_.begin()) consider(after[-1]);
  if (after != order_.end()) consider(*after);
  return best;
}

Match FindInOwnPart(const Transcript& text) {
  Match best;
  for (int64_t i = std::ssize(text.own) - 2; i >= 0 && best.tokens < Match::kLongest; --i) {
    if (text.own[i] != text.own.back()) continue;
    const int64_t end = std::ssize(text.shared) + i + 1;
    const int64_t tokens = Common(text, end, text, text.size());
    if (tokens > best.tokens) best = {end, tokens};
  }
  return best;
}

Match FindNear(const Transcript& text, int64_t position, int64_t reach) {
  Match best;
  for (int64_t i = 0; i <= 2 * reach; ++i) {
    const int64_t end = position + (i % 2 == 0 ? i / 2 : -(i + 1) / 2);
    const int64_t tokens = end > 0 && end < text.size() ? Common(text, end, text, text.size()) : 0;
    if (tokens > best.tokens) best = {end, tokens};
  }
  return best;
}

}  // namespace longhaul
