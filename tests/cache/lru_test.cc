#include "cache/lru.h"

#include <gtest/gtest.h>

#include <list>
#include <map>
#include <random>

namespace longhaul {
namespace {

TEST(Lru, AgreesWithAPlainListUnderRandomUse) {
  std::mt19937 random(1);
  Lru lru;
  std::list<int32_t> order;  // The unpinned slots, the oldest first.
  std::map<int32_t, int> pins;
  for (int step = 0; step < 20'000; ++step) {
    const auto slot = static_cast<int32_t>(random() % 12);
    const bool heads = random() % 3 == 0;
    if (!pins.contains(slot)) {
      lru.Insert(slot);
      pins[slot] = 1;
    } else if (heads) {
      lru.Pin(slot);
      order.remove(slot);
      ++pins[slot];
    } else if (pins[slot] > 0) {
      lru.Unpin(slot);
      if (--pins[slot] == 0) order.push_back(slot);
    } else {
      lru.Erase(slot);
      order.remove(slot);
      pins.erase(slot);
    }
    ASSERT_EQ(lru.victim(), order.empty() ? Lru::kNone : order.front());
    ASSERT_EQ(lru.evictable(), std::ssize(order));
  }
}

}  // namespace
}  // namespace longhaul
