#include "engine/speculation/lookup_drafter.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace longhaul {
namespace {

// A guess's rate goes by where it comes from and by the length of the match before it. A rival is
// where the shorter match parts from the longer.
enum Source { kOwnPart, kDocument, kRival, kSources };
constexpr std::array<int64_t, 9> kLengths = {1, 2, 3, 4, 6, 8, 12, 16, Match::kLongest};
constexpr std::array<std::array<float, kLengths.size()>, kSources> kPriors = {{
    {0.15F, 0.3F, 0.45F, 0.55F, 0.7F, 0.8F, 0.87F, 0.92F, 0.96F},
    {0.05F, 0.15F, 0.3F, 0.45F, 0.7F, 0.8F, 0.87F, 0.92F, 0.96F},
    {0.03F, 0.06F, 0.1F, 0.15F, 0.2F, 0.25F, 0.3F, 0.3F, 0.3F},
}};
constexpr float kLeastChance = 0.05F;

class LookupDrafter final : public Drafter {
 public:
  LookupDrafter() {
    for (const auto& priors : kPriors) {
      for (const float prior : priors) overall_.emplace_back(prior);
    }
  }

  void Propose(std::span<const Seat> seats, Budget& /*budget*/) override {
    for (const auto& [sequence, memory] : seats) {
      if (memory == nullptr) memory = std::make_unique<Rates>(overall_);
      Rates& rates = static_cast<Rates&>(*memory);
      std::pair first(FindInOwnPart(sequence.text), kOwnPart);
      std::pair second(sequence.suffixes->Find(sequence.text), kDocument);
      if (second.first.tokens > first.first.tokens) std::swap(first, second);
      Copy(sequence, first.first, first.second, false, rates);
      Copy(sequence, second.first, second.second, true, rates);
    }
  }

 private:
  struct Rates final : Guessing::Memory {
    explicit Rates(std::span<HitRate> overall) : all(FollowRates(overall)) {}

    HitRate& Of(Source source, int64_t tokens) {
      const auto longer = std::upper_bound(kLengths.begin(), kLengths.end(), tokens);
      return all[source * kLengths.size() + (longer - kLengths.begin() - 1)];
    }

    std::vector<HitRate> all;
  };

  static void Copy(Guessing& sequence, Match match, Source source, bool rival, Rates& rates) {
    if (match.tokens == 0) return;
    TokenTree& tree = sequence.tree;
    // A match close to the end runs into its own copy, and so repeats.
    const int64_t period = sequence.text.size() - match.next;
    int32_t node = TokenTree::kRoot;
    for (int64_t i = 0; i < sequence.depth && tree[node].chance >= kLeastChance; ++i) {
      const int32_t token = sequence.text[match.next + i % period];
      const int32_t agreed = rival ? tree.Child(node, token) : TokenTree::kNone;
      if (agreed != TokenTree::kNone) {
        node = agreed;
        continue;
      }
      rival = rival && tree.BestChildChance(node) > 0;
      node = tree.Add(node, token, rates.Of(rival ? kRival : source, match.tokens + i));
      rival = false;
    }
  }

  std::vector<HitRate> overall_;
};

}  // namespace

std::unique_ptr<Drafter> MakeLookupDrafter() { return std::make_unique<LookupDrafter>(); }

}  // namespace longhaul
