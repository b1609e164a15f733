#include "engine/speculation/self_drafter.h"

#include <utility>

namespace longhaul {

// The drafts run on the sequence's own track. Their votes stay here, since an answer that passes
// exact_tokens must start from none.
struct SelfDrafter::Votes final : State {
  void SwapWith(Track& track) {
    std::swap(choices, track.choices);
    std::swap(carried, track.carried);
  }

  std::vector<Choice> choices;
  int64_t carried = 0;
  int64_t candidates = 0;  // That they were chosen from, at most.
};

SelfDrafter::SelfDrafter(const Setup& setup, Transformer& transformer, int64_t candidates)
    : SteppingDrafter(setup, candidates), rules_(setup.rules), transformer_(transformer) {}

bool SelfDrafter::Saves(const Rules& rules, int64_t position) {
  return rules.top_k > 0 && position < rules.exact_tokens &&
         rules.Candidates(position) > 2 * rules.top_k;
}

bool SelfDrafter::Serves(const Guessing& sequence) const {
  const Track& track = *sequence.track;
  const int64_t position = track.kv.tokens();
  return enabled_ && Saves(rules_, position) &&
         rules_.Candidates(position + sequence.depth) <= track.index.blocks();
}

std::unique_ptr<SteppingDrafter::State> SelfDrafter::MakeState() {
  return std::make_unique<Votes>();
}

Track& SelfDrafter::Begin(Guessing& sequence, State& state) {
  Track& track = *sequence.track;
  auto& votes = static_cast<Votes&>(state);
  // Rejected drafts may have chosen a block that is still in the window.
  if (votes.candidates > rules_.Candidates(track.kv.tokens())) votes.carried = 0;
  votes.SwapWith(track);
  state.fed = {sequence.text.own.back()};
  return track;
}

void SelfDrafter::End(Guessing& sequence, State& state) {
  Track& track = *sequence.track;
  auto& votes = static_cast<Votes&>(state);
  votes.SwapWith(track);
  votes.candidates = rules_.Candidates(track.kv.tokens() - 1);
  track.kv.Settle(track.kv.final_tokens());
}

}  // namespace longhaul
