#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/attention/batch_layout.h"
#include "engine/speculation/hit_rate.h"

namespace longhaul {

// Every drafter's guesses at how one sequence goes on, with equal beginnings merged. A step
// verifies some of them, but all are scored against the tokens that come, which costs nothing.
class TokenTree {
 public:
  static constexpr int32_t kRoot = 0;  // The sequence's last token.
  static constexpr int32_t kNone = -1;

  struct Node {
    int32_t token = 0;
    int32_t parent = kNone;
    int32_t depth = 0;
    float chance = 1;       // That it and all its ancestors are right. No more than its parent's.
    int32_t draft = kNone;  // Its place in drafts().
  };

  TokenTree() { Clear(); }
  void Clear();

  // Gives the node, which may have been there already. `rate` says how likely the guess is once its
  // parent is right, and learns whether it was.
  int32_t Add(int32_t parent, int32_t token, HitRate& rate);
  // Has another rate learn from a guess.
  void Watch(int32_t node, HitRate& rate) { watches_.push_back({node, &rate}); }

  int32_t Child(int32_t parent, int32_t token) const;
  // The chance of its likeliest child, or 0.
  float BestChildChance(int32_t parent) const;

  // Makes drafts of `chosen`, in which a parent comes before its children. An earlier sibling goes
  // on with its parent's path, and a later one starts a branch.
  void Choose(std::span<const int32_t> chosen);

  // Scores the guesses after `node` against the token that came. Gives its child with that token.
  int32_t Follow(int32_t node, int32_t token);

  const Node& operator[](int32_t node) const { return nodes_[node]; }
  int32_t size() const { return static_cast<int32_t>(nodes_.size()); }
  std::span<const Draft> drafts() const { return drafts_; }

 private:
  struct Watcher {
    int32_t node;
    HitRate* rate;
  };

  void ChooseBelow(int32_t parent, std::span<const int32_t> chosen);

  std::vector<Node> nodes_;
  std::vector<Watcher> watches_;
  std::vector<Draft> drafts_;
};

}  // namespace longhaul
