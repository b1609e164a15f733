#include "engine/speculation/suffix_index.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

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

// The positions after `begin`.
std::vector<uint32_t> Sorted(std::span<const int32_t> tokens, size_t begin) {
  std::vector<uint32_t> order(
      std::min<size_t>(tokens.size(), std::numeric_limits<uint32_t>::max()) - begin);
  std::iota(order.begin(), order.end(), begin + 1);
  std::sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
    const int64_t sign = Compare(tokens, a, tokens, b);
    return sign != 0 ? sign < 0 : a < b;
  });
  return order;
}

}  // namespace

SuffixIndex::SuffixIndex(std::span<const int32_t> tokens, const SuffixIndex& start)
    : tokens_(tokens), first_(start.first_) {
  if (first_ != nullptr && tokens.size() - first_->size() <= first_->size() / 8) {
    rest_ = Sorted(tokens, first_->size());
  } else {
    first_ = std::make_shared<std::vector<uint32_t>>(Sorted(tokens, 0));
  }
}

SuffixIndex SuffixIndex::Prefix(int64_t tokens) const {
  SuffixIndex prefix;
  if (first_ == nullptr || std::ssize(*first_) - tokens > tokens / 8) return prefix;
  if (std::ssize(*first_) <= tokens) {
    prefix.first_ = first_;
  } else {
    auto order = std::make_shared<std::vector<uint32_t>>(tokens);
    std::ranges::copy_if(*first_, order->begin(), [&](uint32_t end) { return end <= tokens; });
    prefix.first_ = std::move(order);
  }
  return prefix;
}

Match SuffixIndex::Find(const Transcript& text) const {
  Match best;
  const auto consider = [&](uint32_t end) {
    const int64_t tokens = Common(tokens_, end, text, text.size());
    if (tokens > best.tokens && end < text.size()) best = {end, tokens};
  };
  for (const std::vector<uint32_t>* order : {&rest_, first_.get()}) {
    if (order == nullptr || tokens_.empty()) continue;
    const auto after = std::partition_point(order->begin(), order->end(), [&](uint32_t end) {
      return Compare(tokens_, end, text, text.size()) <= 0;
    });
    // The longest is next to where the text would go.
    if (after != order->begin()) consider(after[-1]);
    if (after != order->end()) consider(*after);
  }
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

Match FindNear(const Transcript& text, int64_t position, int64_t mode) {
  Match best;
  for (int64_t i = 0; i <= 2 * mode; ++i) {
    const int64_t end = position + (i % 2 == 0 ? i / 2 : -(i + 1) / 2);
    const int64_t tokens = end > 0 && end < text.size() ? Common(text, end, text, text.size()) : 0;
    if (tokens > best.tokens) best = {end, tokens};
  }
  return best;
}

}  // namespace longhaul
