#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/serving/prefix.h"

namespace longhaul {

// The prefixes that a prompt can share: those of contexts and running requests, and a few
// that are kept after.
//
// Which to keep is decided as in the GreedyDual-Size cache. A prefix's credit is what it would
// cost to prefill again, above that of the last to go. So a long text outlasts many short ones,
// though not for ever.
class PrefixCache {
 public:
  // A prefix, which may not have come that far yet, and the tokens to take from it.
  struct Match {
    std::weak_ptr<const Prefix> prefix;
    int64_t tokens = 0;         // Up to a checkpoint.
    int64_t common_tokens = 0;  // The most that any prefix has, whatever its lanes.
  };

  explicit PrefixCache(const AttentionPolicy& policy) : policy_(policy) {}

  // The longest whose KV is that of this mode, and has the lanes which `wanted` keeps.
  Match Find(std::span<const int32_t> tokens, AttentionMode mode, const CheckpointSchedule& wanted);

  // It can be found for as long as something else holds it.
  void Show(const std::shared_ptr<const Prefix>& prefix);
  // Holds one that has been shown and is complete, or renews its credit. `companion` is what was
  // made of its text, and stays as long. The plan counts a text once, so any other of much the same
  // text goes.
  void Keep(std::shared_ptr<const Prefix> prefix, std::shared_ptr<const void> companion = {});
  // Lets go of the one with the least credit, of those no longer than this. False if there is none.
  bool Drop(int64_t most_tokens);
  void Clear() { kept_.clear(); }
  void set_most_kept(int64_t count) { most_kept_ = count; }
  // After a Corruption, none counts as checked.
  void Distrust();

  int64_t size() const { return std::ssize(kept_); }

 private:
  void ForgetExpired();

  struct Kept {
    std::shared_ptr<const Prefix> prefix;
    int64_t credit = 0;
    std::shared_ptr<const void> companion;
  };

  const AttentionPolicy& policy_;
  int64_t most_kept_ = 0;
  std::vector<std::weak_ptr<const Prefix>> shown_;
  std::vector<Kept> kept_;
  int64_t floor_ = 0;
};

}  // namespace longhaul
