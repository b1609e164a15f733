#include "engine/speculation/token_tree.h"

#include <algorithm>

namespace longhaul {

void TokenTree::Clear() {
  nodes_.assign(1, {});
  watches_.clear();
  drafts_.clear();
}

int32_t TokenTree::Add(int32_t parent, int32_t token, HitRate& rate) {
  int32_t node = Child(parent, token);
  if (node == kNone) {
    node = size();
    nodes_.push_back({token, parent, nodes_[parent].depth + 1, 0});
  }
  nodes_[node].chance =
      std::max(nodes_[node].chance, nodes_[parent].chance * std::min(rate.value(), 1.0F));
  Watch(node, rate);
  return node;
}

int32_t TokenTree::Child(int32_t parent, int32_t token) const {
  for (int32_t node = parent + 1; node < size(); ++node) {
    if (nodes_[node].parent == parent && nodes_[node].token == token) return node;
  }
  return kNone;
}

float TokenTree::BestChildChance(int32_t parent) const {
  float best = 0;
  for (const Node& node : nodes_) {
    if (node.parent == parent) best = std::max(best, node.chance);
  }
  return best;
}

void TokenTree::Choose(std::span<const int32_t> chosen) { ChooseBelow(kRoot, chosen); }

void TokenTree::ChooseBelow(int32_t parent, std::span<const int32_t> chosen) {
  for (const int32_t node : chosen) {
    if (nodes_[node].parent != parent) continue;
    nodes_[node].draft = static_cast<int32_t>(drafts_.size());
    drafts_.push_back({nodes_[node].token, nodes_[parent].draft});
    ChooseBelow(node, chosen);
  }
}

int32_t TokenTree::Follow(int32_t node, int32_t token) {
  for (const Watcher& watcher : watches_) {
    const Node& guess = nodes_[watcher.node];
    if (guess.parent == node) watcher.rate->Record(guess.token == token);
  }
  return Child(node, token);
}

}  // namespace longhaul
