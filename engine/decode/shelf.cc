#include "engine/decode/shelf.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace longhaul {

void Shelf::ForgetExpired() {
  std::erase_if(shown_, [](const auto& reading) { return reading.expired(); });
}

void Shelf::Show(const std::shared_ptr<const Reading>& reading) {
  ForgetExpired();  // Prompts that are scored are shown, and never call Find.
  shown_.push_back(reading);
}

Shelf::Match Shelf::Find(std::span<const int32_t> tokens) {
  ForgetExpired();
  Match best;
  for (const std::weak_ptr<const Reading>& reading : shown_) {
    const int64_t common = rules_.SharedTokens(reading.lock()->tokens, tokens);
    if (common > best.tokens) best = {reading, common};
  }
  return best;
}

void Shelf::Keep(std::shared_ptr<const Reading> reading, std::shared_ptr<const void> companion) {
  if (most_kept_ == 0 || reading->tokens.empty()) return;
  // It serves for any that it starts with, as a chat's latest turn does for those before.
  for (auto other = kept_.begin(); other != kept_.end();) {
    const int64_t size = std::ssize(other->reading->tokens);
    const int64_t shared = rules_.SharedTokens(other->reading->tokens, reading->tokens);
    if (companion != nullptr && 2 * shared > size) other->companion.reset();
    other = shared == size ? kept_.erase(other) : other + 1;
  }
  if (size() == most_kept_) Drop(std::numeric_limits<int64_t>::max());
  const int64_t credit = floor_ + std::ssize(reading->tokens);
  kept_.push_back({std::move(reading), credit, std::move(companion)});
}

bool Shelf::Drop(int64_t most_tokens) {
  auto least = kept_.end();
  for (auto at = kept_.begin(); at != kept_.end(); ++at) {
    if (std::ssize(at->reading->tokens) > most_tokens) continue;
    if (least == kept_.end() || at->credit < least->credit) least = at;
  }
  if (least == kept_.end()) return false;
  floor_ = std::max(floor_, least->credit);
  kept_.erase(least);
  return true;
}

}  // namespace longhaul
