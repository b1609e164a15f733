#pragma once

#include <cstdint>

#include "engine/speculation/stepping_drafter.h"

namespace longhaul {

// Exact attention over offloaded KV moves all of it for every step. So the model drafts for itself
// with retrieval, which moves little, and one pass over the KV then verifies several tokens.
class SelfDrafter final : public SteppingDrafter {
 public:
  SelfDrafter(const Setup& setup, Transformer& transformer, int64_t candidates);

  // Whether a token at `position` is exact, and would attend to far less if it retrieved.
  static bool Saves(const Rules& rules, int64_t position);

  // While the plan has KV offloaded, and room for the index.
  void set_enabled(bool enabled) { enabled_ = enabled; }

 private:
  struct Votes;

  Transformer& transformer() override { return transformer_; }
  bool Serves(const Guessing& sequence) const override;
  std::unique_ptr<State> MakeState() override;
  Track& Begin(Guessing& sequence, State& state) override;
  void End(Guessing& sequence, State& state) override;
  Reach reach() const override { return Reach::kRetrieve; }
  void OnNotFinite() override {}  // If the model is at fault, its own step says so.

  const Rules& rules_;
  Transformer& transformer_;
  bool enabled_ = false;
};

}  // namespace longhaul
