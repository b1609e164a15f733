#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/decode/reader.h"

namespace longhaul {

// The readings that a prompt can share: those of running requests, and a few that are kept after.
//
// Which to keep is decided as in the GreedyDual-Size cache. A reading's credit is what it would
// cost to read again, above that of the last to go. So a long text outlasts many short ones, though
// not for ever.
class Shelf {
 public:
  // A reading, which may not have come that far yet, and the tokens to take from it.
  struct Match {
    std::weak_ptr<const Reading> reading;
    int64_t tokens = 0;
  };

  Shelf(const Rules& rules, int64_t most_kept) : rules_(rules), most_kept_(most_kept) {}

  // The longest.
  Match Find(std::span<const int32_t> tokens);

  // It can be found for as long as something else holds it.
  void Show(const std::shared_ptr<const Reading>& reading);
  // Holds one that has been shown and is complete, or renews its credit. `companion` is what was
  // made of its text, and stays as long. The plan counts a text once, so any other of much the same
  // text goes.
  void Keep(std::shared_ptr<const Reading> reading, std::shared_ptr<const void> companion = {});
  // Lets go of the one with the least credit, of those no longer than this. False if there is none.
  bool Drop(int64_t most_tokens);
  void Clear() { kept_.clear(); }

  int64_t size() const { return std::ssize(kept_); }

 private:
  void ForgetExpired();

  struct Kept {
    std::shared_ptr<const Reading> reading;
    int64_t credit = 0;
    std::shared_ptr<const void> companion;
  };

  const Rules& rules_;
  int64_t most_kept_;
  std::vector<std::weak_ptr<const Reading>> shown_;
  std::vector<Kept> kept_;
  int64_t floor_ = 0;
};

}  // namespace longhaul
