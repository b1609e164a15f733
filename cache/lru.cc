#include "cache/lru.h"

#include "io/check.h"

namespace longhaul {

void Lru::Insert(int32_t slot) {
  if (slot >= std::ssize(nodes_)) nodes_.resize(slot + 1);
  nodes_[slot] = {.pins = 1};
}

void Lru::Erase(int32_t slot) {
  const Node& node = nodes_[slot];
  LONGHAUL_CHECK(node.pins == 0);
  (node.older == kNone ? oldest_ : nodes_[node.older].newer) = node.newer;
  (node.newer == kNone ? newest_ : nodes_[node.newer].older) = node.older;
  --evictable_;
}

void Lru::Pin(int32_t slot) {
  if (!pinned(slot)) Erase(slot);
  ++nodes_[slot].pins;
}

void Lru::Unpin(int32_t slot) {
  LONGHAUL_CHECK(pinned(slot));
  if (--nodes_[slot].pins > 0) return;
  nodes_[slot] = {.older = newest_};
  (newest_ == kNone ? oldest_ : nodes_[newest_].newer) = slot;
  newest_ = slot;
  ++evictable_;
}

}  // namespace longhaul
