#include "engine/speculation/self_drafter.h"

#include <utility>

namespace longhaul {

// The drafts run on the answer's own sequence. Their votes stay here, since an answer that outgrows
// exact attention must start from none.
struct SelfDrafter::Votes final : State {
  void SwapWith(Sequence& seq) {
    std::swap(choices, seq.choices);
    std::swap(carried, seq.carried);
  }

  std::vector<Choice> choices;
  int64_t carried = 0;
  int64_t candidates = 0;  // That they were chosen from, at most.
};

SelfDrafter::SelfDrafter(const Setup& setup, ModelRunner& runner, int64_t candidates)
    : SteppingDrafter(setup, candidates), policy_(setup.policy), runner_(runner) {}

bool SelfDrafter::Serves(const DraftContext& context) const {
  const Sequence& seq = *context.seq;
  const int64_t position = seq.kv.tokens();
  return enabled_ && context.exact && policy_.RetrievalWouldSave(position) &&
         policy_.Candidates(position + context.depth) <= seq.index.blocks();
}

std::unique_ptr<SteppingDrafter::State> SelfDrafter::MakeState() {
  return std::make_unique<Votes>();
}

Sequence& SelfDrafter::Begin(DraftContext& context, State& state) {
  Sequence& seq = *context.seq;
  auto& votes = static_cast<Votes&>(state);
  // Rejected drafts may have chosen a block that is still in the window.
  if (votes.candidates > policy_.Candidates(seq.kv.tokens())) votes.carried = 0;
  votes.SwapWith(seq);
  state.fed = {context.text.own.back()};
  return seq;
}

void SelfDrafter::End(DraftContext& context, State& state) {
  Sequence& seq = *context.seq;
  auto& votes = static_cast<Votes&>(state);
  votes.SwapWith(seq);
  votes.candidates = policy_.Candidates(seq.kv.tokens() - 1);
  seq.kv.Settle(seq.kv.final_tokens());
}

}  // namespace longhaul
