#pragma once

#include <cstdint>
#include <vector>

namespace longhaul {

// The order in which slots give way. It knows slot numbers and nothing else, so any tier can use
// it.
//
// A pinned slot is never the victim. A slot enters pinned, and counts as used at the moment when
// its last pin is released.
class Lru {
 public:
  static constexpr int32_t kNone = -1;

  void Insert(int32_t slot);
  void Erase(int32_t slot);  // Not pinned.
  void Pin(int32_t slot);
  void Unpin(int32_t slot);

  bool pinned(int32_t slot) const { return nodes_[slot].pins > 0; }
  int64_t evictable() const { return evictable_; }
  // The least recently used slot that is not pinned, or kNone.
  int32_t victim() const { return oldest_; }

 private:
  struct Node {
    int32_t older = kNone;
    int32_t newer = kNone;
    int32_t pins = 0;
  };

  std::vector<Node> nodes_;
  int32_t oldest_ = kNone;
  int32_t newest_ = kNone;
  int64_t evictable_ = 0;
};

}  // namespace longhaul
