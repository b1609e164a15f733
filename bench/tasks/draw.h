// Seeded keys and values. The standard distributions and std::shuffle differ between libraries, so
// none is used.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace longhaul::bench {

class Draw {
 public:
  explicit Draw(std::string_view seed);

  size_t Below(size_t end) { return random_() % end; }
  double Share() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  std::string From(std::string_view alphabet, int length);
  std::string Number(int digits);
  std::string Uuid();
  std::string Name();  // Such as "quiet-otter".

  template <typename Item>
  void Shuffle(std::vector<Item>& items) {
    for (size_t i = 1; i < items.size(); ++i) std::swap(items[i], items[Below(i + 1)]);
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace longhaul::bench
