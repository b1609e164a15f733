#include "kernels/cpu/top_k.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

namespace longhaul::cpu {

void Elect(const Selection& selection, int64_t kv_head, std::span<float> votes, uint64_t* keys) {
  const Voter& voter = selection.voters[kv_head];
  const std::span<const Choice> previous = selection.PartOf(selection.previous, kv_head);
  const std::span<Choice> choices = selection.PartOf(selection.choices, kv_head);
  if (voter.peak_votes != nullptr) {
    for (size_t block = 0; block < votes.size(); ++block) {
      voter.peak_votes[block] = std::max(voter.peak_votes[block], votes[block]);
    }
  }
  // Votes aren't negative, so their bits order as they do, and a NaN can't upset the sorting. If
  // the previous token had as many choices, a winner has at least the votes of the weakest of
  // those, which rules out nearly every block at once.
  const size_t count = choices.size();
  uint32_t least = previous.size() == count ? std::numeric_limits<uint32_t>::max() : 0;
  for (const Choice& choice : previous) {
    votes[choice.block] += selection.carry * choice.votes;
    least = std::min(least, std::bit_cast<uint32_t>(votes[choice.block]));
  }
  uint64_t* end = keys;
  constexpr size_t kRun = 64;
  for (size_t first = 0; first < votes.size(); first += kRun) {
    const size_t last = std::min(votes.size(), first + kRun);
    uint32_t contenders = 0;  // This loop is vectorised, and the next is not.
    for (size_t block = first; block < last; ++block) {
      contenders += std::bit_cast<uint32_t>(votes[block]) >= least ? 1 : 0;
    }
    for (size_t block = first; block < last && contenders > 0; ++block) {
      const auto bits = std::bit_cast<uint32_t>(votes[block]);
      *end = uint64_t{bits} << 32 | block;
      end += bits >= least ? 1 : 0;
    }
  }
  std::nth_element(keys, keys + count, end, std::greater<>());
  for (size_t i = 0; i < count; ++i) {
    const auto block = static_cast<int32_t>(keys[i] & 0xFFFFFFFF);
    choices[i] = {block, votes[block]};
  }
  std::sort(choices.begin(), choices.end(),
            [](const Choice& a, const Choice& b) { return a.block < b.block; });
}

}  // namespace longhaul::cpu
