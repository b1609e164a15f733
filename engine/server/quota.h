#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace longhaul::server {

// An amount that requests share.
class Quota {
 public:
  explicit Quota(int64_t total) : total_(total) {}

  int64_t total() const { return total_; }

 private:
  friend class Lease;

  const int64_t total_;
  std::atomic<int64_t> used_ = 0;
};

// One request's part of a quota, which goes back with it.
class Lease {
 public:
  explicit Lease(Quota& quota) : quota_(quota) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { ShrinkTo(0); }

  // False, and no change, if there isn't enough left.
  bool GrowTo(int64_t amount) {
    if (amount <= held_) return true;
    int64_t used = quota_.used_;
    do {
      if (used + amount - held_ > quota_.total_) return false;
    } while (!quota_.used_.compare_exchange_weak(used, used + amount - held_));
    held_ = amount;
    return true;
  }

  void ShrinkTo(int64_t amount) {
    const int64_t kept = std::clamp<int64_t>(amount, 0, held_);
    quota_.used_ -= held_ - kept;
    held_ = kept;
  }

 private:
  Quota& quota_;
  int64_t held_ = 0;
};

}  // namespace longhaul::server
