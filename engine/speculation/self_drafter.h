#pragma once

#include <cstdint>

#include "engine/speculation/stepping_drafter.h"

namespace longhaul {

// Exact attention over offloaded KV moves all of it for every step. So the model drafts for itself
// with retrieval, which moves little, and one pass over the KV then verifies several tokens.
class SelfDrafter final : public SteppingDrafter {
 public:
  SelfDrafter(const Setup& setup, ModelRunner& runner, int64_t candidates);

  // While the plan has KV offloaded, and room for the index.
  void set_enabled(bool enabled) { enabled_ = enabled; }

 private:
  struct Votes;

  ModelRunner& runner() override { return runner_; }
  bool Serves(const DraftContext& context) const override;
  std::unique_ptr<State> MakeState() override;
  Sequence& Begin(DraftContext& context, State& state) override;
  void End(DraftContext& context, State& state) override;
  AttentionMode mode() const override { return AttentionMode::kRetrieve; }
  void OnNotFinite() override {}  // If the model is at fault, its own step says so.

  const AttentionPolicy& policy_;
  ModelRunner& runner_;
  bool enabled_ = false;
};

}  // namespace longhaul
