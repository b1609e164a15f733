// What keeps a broken template from overflowing the stack, hanging or exhausting memory.
#pragma once

#include <cstdint>
#include <utility>

#include "engine/prompt/template/fault.h"

namespace longhaul::jinja {

inline constexpr int64_t kMaxSourceBytes = 1 << 20;
inline constexpr int kMaxNesting = 100;           // Of brackets, of blocks, and of containers.
inline constexpr int kMaxExpressionHeight = 250;  // `a + b + c` has height 3.
inline constexpr int kMaxEvaluationDepth = 500;   // Blocks and expressions, through macro calls.
inline constexpr int kMaxArguments = 255;

// Holds one level of a recursion while it lives.
class Descent {
 public:
  Descent(int& depth, int limit, int line) : depth_(depth) {
    if (depth >= limit) FailAt(line, "nesting or recursion is more than {} levels deep", limit);
    ++depth;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

// The work and memory allowed to one rendering. Both grow with the input. Every loop whose length a
// template controls pays here.
class Budget {
 public:
  Budget(int64_t messages, int64_t input_bytes)
      : max_steps_(10'000'000 + 10'000 * messages + 4 * input_bytes),
        max_bytes_((int64_t{256} << 20) + 4096 * messages + 32 * input_bytes) {}
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  void Step(int64_t count = 1) {
    steps_ += count;
    if (steps_ > max_steps_) Fail("rendering takes more than {} steps", max_steps_);
  }

  // Pays for one pass over a string.
  void Scan(int64_t bytes) { Step(1 + bytes / 32); }

 private:
  friend class Reservation;

  const int64_t max_steps_;
  const int64_t max_bytes_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
};

// Memory that counts against a budget until this is destroyed. The budget must outlive it.
class Reservation {
 public:
  explicit Reservation(Budget& budget) : budget_(budget) {}
  Reservation(Reservation&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Reservation() { budget_.bytes_ -= bytes_; }

  Budget& budget() const { return budget_; }

  // Called before the allocation that it stands for.
  void Grow(int64_t bytes) {
    if (bytes > budget_.max_bytes_ - budget_.bytes_) {
      Fail("rendering needs more than {} MiB of memory", budget_.max_bytes_ >> 20);
    }
    budget_.bytes_ += bytes;
    bytes_ += bytes;
  }

 private:
  Budget& budget_;
  int64_t bytes_ = 0;
};

}  // namespace longhaul::jinja
