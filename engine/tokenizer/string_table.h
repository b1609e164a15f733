#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace longhaul {

// Strings end to end in one buffer, of less than 4 GiB.
class StringList {
 public:
  void Add(std::string_view string) {
    bytes_ += string;
    ends_.push_back(bytes_.size());
  }
  std::string_view operator[](size_t index) const {
    return {bytes_.data() + ends_[index], ends_[index + 1] - ends_[index]};
  }
  size_t size() const { return ends_.size() - 1; }

 private:
  std::string bytes_;
  std::vector<uint32_t> ends_{0};
};

// Numbers distinct strings from 0, with open addressing and no allocation per string.
class StringTable {
 public:
  static constexpr int32_t kAbsent = -1;

  int32_t Find(std::string_view string) const { return slots_[Probe(string, Hash(string))].index; }

  // The string's number, and whether it is new.
  std::pair<int32_t, bool> Insert(std::string_view string) {
    const uint32_t hash = Hash(string);
    Slot& slot = slots_[Probe(string, hash)];
    if (slot.index != kAbsent) return {slot.index, false};
    const auto index = static_cast<int32_t>(size());
    slot = {hash, index};
    strings_.Add(string);
    if (2 * size() > slots_.size()) Grow();
    return {index, true};
  }

  std::string_view operator[](int32_t index) const { return strings_[index]; }
  size_t size() const { return strings_.size(); }

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t index = kAbsent;
  };

  static uint32_t Hash(std::string_view string) { return std::hash<std::string_view>()(string); }

  size_t Probe(std::string_view string, uint32_t hash) const {
    const size_t mask = slots_.size() - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
      const Slot& slot = slots_[at];
      if (slot.index == kAbsent || (slot.hash == hash && strings_[slot.index] == string)) return at;
    }
  }

  void Grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.index != kAbsent) slots_[Probe(strings_[slot.index], slot.hash)] = slot;
    }
  }

  StringList strings_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);  // A power of two, at most half full.
};

}  // namespace longhaul
