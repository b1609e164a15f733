#include "engine/serving/prefix_cache.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace longhaul {

void PrefixCache::ForgetExpired() {
  std::erase_if(shown_, [](const auto& prefix) { return prefix.expired(); });
}

void PrefixCache::Show(const std::shared_ptr<const Prefix>& prefix) {
  ForgetExpired();  // Prompts that are scored are shown, and never call Find.
  shown_.push_back(prefix);
}

PrefixCache::Match PrefixCache::Find(std::span<const int32_t> tokens, AttentionMode mode,
                                     const CheckpointSchedule& wanted) {
  ForgetExpired();
  Match best;
  for (const std::weak_ptr<const Prefix>& prefix : shown_) {
    const std::shared_ptr<const Prefix> one = prefix.lock();
    const int64_t common = policy_.SharedTokens(one->TokensFor(policy_, mode), tokens);
    const BlockTable& kv = one->seq.kv;
    const int64_t usable =
        kv.LastCheckpoint(kv.Serves(wanted, common / policy_.block_tokens)) * policy_.block_tokens;
    best.common_tokens = std::max(best.common_tokens, common);
    if (usable > best.tokens) best = {prefix, usable, best.common_tokens};
  }
  return best;
}

void PrefixCache::Keep(std::shared_ptr<const Prefix> prefix,
                       std::shared_ptr<const void> companion) {
  if (most_kept_ == 0 || prefix->tokens.empty()) return;
  // It serves for any that it starts with, as a chat's latest turn does for those before.
  for (auto other = kept_.begin(); other != kept_.end();) {
    const int64_t size = std::ssize(other->prefix->tokens);
    const int64_t shared = policy_.SharedTokens(other->prefix->tokens, prefix->tokens);
    if (companion != nullptr && 2 * shared > size) other->companion.reset();
    other = shared == size ? kept_.erase(other) : other + 1;
  }
  if (size() == most_kept_) Drop(std::numeric_limits<int64_t>::max());
  const int64_t credit = floor_ + std::ssize(prefix->tokens);
  kept_.push_back({std::move(prefix), credit, std::move(companion)});
}

void PrefixCache::Distrust() {
  ForgetExpired();
  for (const std::weak_ptr<const Prefix>& prefix : shown_) prefix.lock()->checked = false;
}

bool PrefixCache::Drop(int64_t most_tokens) {
  auto least = kept_.end();
  for (auto at = kept_.begin(); at != kept_.end(); ++at) {
    if (std::ssize(at->prefix->tokens) > most_tokens) continue;
    if (least == kept_.end() || at->credit < least->credit) least = at;
  }
  if (least == kept_.end()) return false;
  floor_ = std::max(floor_, least->credit);
  kept_.erase(least);
  return true;
}

}  // namespace longhaul
