// A drafter that knows the answer, and uses that as a test tells it to.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "engine/speculation/drafter.h"

namespace longhaul::testing {

class ScriptedDrafter final : public Drafter {
 public:
  enum class Kind {
    kPerfect,
    kWrong,
    kRandom,  // A bushy tree, in which the right path may be any, and ends anywhere.
  };

  struct Script {
    Kind kind = Kind::kPerfect;
    int64_t depth = 0;
    // What plain decoding gives for a sequence. It may go on past the answer's end.
    std::function<const std::vector<int32_t>&(const DraftContext&)> answer_of;
    // Called before each step, with the sequence as the last one left it.
    std::function<void(const DraftContext&)> on_step;
  };

  // The script outlives it, and may change between requests.
  explicit ScriptedDrafter(const Script& script) : script_(script) {}

  void Propose(std::span<const Seat> seats, Budget& /*budget*/) override {
    for (const Seat& seat : seats) {
      if (script_.on_step) script_.on_step(seat.context);
      Guess(seat.context);
    }
  }

 private:
  void Guess(DraftContext& context) {
    const auto rest =
        std::span(script_.answer_of(context)).subspan(context.text.size() - context.prompt_tokens);
    int32_t node = TokenTree::kRoot;
    for (const int32_t right :
         rest.first(std::min({script_.depth, context.depth, std::ssize(rest)}))) {
      const int32_t wrong = (right + 1) % 256;
      if (script_.kind != Kind::kRandom) {
        node = Add(context, node, script_.kind == Kind::kPerfect ? right : wrong);
        continue;
      }
      if (random_() % 2 == 0) {
        const int32_t rival = Add(context, node, wrong);
        if (context.tree[rival].depth < context.depth) Add(context, rival, right);
      }
      node = Add(context, node, random_() % 6 == 0 ? (right + 2) % 256 : right);
    }
  }

  int32_t Add(DraftContext& context, int32_t parent, int32_t token) {
    // The tree keeps pointers to them until the step ends, and no step has this many.
    rates_[used_ % rates_.size()] = HitRate(0.8F + static_cast<float>(random_() % 20) / 100);
    return context.tree.Add(parent, token, rates_[used_++ % rates_.size()]);
  }

  const Script& script_;
  std::mt19937 random_{1};
  std::vector<HitRate> rates_ = std::vector<HitRate>(8192, HitRate(1.0F));
  size_t used_ = 0;
};

}  // namespace longhaul::testing
