#include "engine/speculation/lookup_drafter.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace longhaul {
namespace {

// A guess's rate goes by where it comes from and by the length of the match before it. A rival is
// where the shorter match parts from the longer.
enum Source { kResumed, kOwnPart, kDocument, kRival, kSources };
constexpr std::array<int64_t, 9> kLengths = {1, 2, 3, 4, 6, 8, 12, 16, Match::kLongest};
constexpr std::array<std::array<float, kLengths.size()>, kSources> kPriors = {{
    {0.5F, 0.7F, 0.8F, 0.85F, 0.9F, 0.9F, 0.92F, 0.94F, 0.96F},
    {0.15F, 0.3F, 0.45F, 0.55F, 0.7F, 0.8F, 0.87F, 0.92F, 0.96F},
    {0.05F, 0.15F, 0.3F, 0.45F, 0.7F, 0.8F, 0.87F, 0.92F, 0.96F},
    {0.03F, 0.06F, 0.1F, 0.15F, 0.2F, 0.25F, 0.3F, 0.3F, 0.3F},
}};
constexpr float kLeastChance = 0.05F;

// A match this long is a copy. It is looked for this far from where it should be by now, until the
// text has gone this far past the last guess from it.
constexpr int64_t kCopyTokens = 6;
constexpr int64_t kResumeReach = 12;
constexpr int64_t kResumeTokens = 48;

class LookupDrafter final : public Drafter {
 public:
  LookupDrafter() {
    for (const auto& priors : kPriors) {
      for (const float prior : priors) overall_.emplace_back(prior);
    }
  }

  void Propose(std::span<const Seat> seats, Budget& /*budget*/) override {
    for (const auto& [context, memory] : seats) {
      if (memory == nullptr) memory = std::make_unique<Notes>(overall_);
      Notes& notes = static_cast<Notes&>(*memory);
      const Transcript& text = context.text;
      const bool resumes = text.size() < notes.copy_end + kResumeTokens;
      std::array<std::pair<Match, Source>, 3> found = {
          {{resumes ? FindNear(text, text.size() - notes.copy_distance, kResumeReach) : Match(),
            kResumed},
           {FindInOwnPart(text), kOwnPart},
           {context.suffixes->Find(text), kDocument}}};
      std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) {
        return std::pair(b.first.tokens, a.second) < std::pair(a.first.tokens, b.second);
      });
      for (const auto& [match, source] : found) Copy(context, match, source, notes);
      if (const Match& longest = found.front().first; longest.tokens >= kCopyTokens) {
        notes.copy_distance = text.size() - longest.next;
        notes.copy_end = text.size();
      }
    }
  }

 private:
  struct Notes final : DraftContext::Memory {
    explicit Notes(std::span<HitRate> overall) : all(FollowRates(overall)) {}

    HitRate& Of(Source source, int64_t tokens) {
      const auto longer = std::upper_bound(kLengths.begin(), kLengths.end(), tokens);
      return all[source * kLengths.size() + (longer - kLengths.begin() - 1)];
    }

    std::vector<HitRate> all;
    // The last copy: how far back its source is, and the text's size when it was last seen.
    int64_t copy_distance = 0;
    int64_t copy_end = -kResumeTokens;
  };

  static void Copy(DraftContext& context, Match match, Source source, Notes& notes) {
    if (match.tokens == 0) return;
    TokenTree& tree = context.tree;
    // A match close to the end runs into its own copy, and so repeats.
    const int64_t period = context.text.size() - match.next;
    int32_t node = TokenTree::kRoot;
    for (int64_t i = 0; i < context.depth && tree[node].chance >= kLeastChance; ++i) {
      const int32_t token = context.text[match.next + i % period];
      const int32_t agreed = tree.Child(node, token);
      const bool rival = source != kResumed && tree.BestChildChance(node) > 0;
      node = agreed != TokenTree::kNone
                 ? agreed
                 : tree.Add(node, token, notes.Of(rival ? kRival : source, match.tokens + i));
    }
  }

  std::vector<HitRate> overall_;
};

}  // namespace

std::unique_ptr<Drafter> MakeLookupDrafter() { return std::make_unique<LookupDrafter>(); }

}  // namespace longhaul
