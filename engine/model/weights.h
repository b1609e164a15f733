// A model's weights, and where they live.
//
// On a GPU, some layers may be *streamed*: they stay in pinned main memory, and are copied into one
// of two slots just ahead of their use. The kernels see the same bytes either way.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/common/reporter.h"
#include "engine/model/expert_cache.h"
#include "engine/model/setup.h"
#include "engine/model/weight_layout.h"
#include "kernels/device.h"

namespace longhaul {

class Weights {
 public:
  // `streamed_layers` is by partition, or empty.
  Weights(const Setup& setup, Reporter& reporter, std::span<const int64_t> streamed_layers = {},
          int64_t expert_slots = kMaxExperts);

  // For a predictor: takes the embedding and the head of its model, which outlives it.
  void Borrow(const Weights& model) {
    parts_.back().shared.embedding = model.output().embedding;
    parts_.back().shared.head = model.output().head;
  }

  const SharedWeights& shared(const Partition& partition) const {
    return parts_[partition.index].shared;
  }
  const SharedWeights& output() const { return parts_.back().shared; }
  // Of every tensor's bytes, and of the type that it was given.
  uint64_t checksum() const { return checksum_; }

  // For the kernels that are started from now until the next call.
  const LayerWeights& Use(int64_t layer);

  ExpertCache& experts() const { return *experts_; }

  int64_t streamed_layers(size_t partition = 0) const { return parts_[partition].streamed_layers; }
  // Takes a partition's layers off its device until this many are streamed. After a failure, it
  // must succeed before any layer is used.
  void Stream(int64_t layers, size_t partition = 0);

 private:
  struct Layer {
    Buffer memory;
    bool streamed = false;
    // Of a streamed layer, as it lies in each slot. Of another, only the first is set.
    std::array<LayerWeights, 2> views;
  };

  struct Slot {
    Buffer memory;
    int64_t layer = -1;
    Link::Ticket arrival = 0;
  };

  // What one partition has besides its layers.
  struct Part {
    Buffer shared_memory;
    SharedWeights shared;
    std::array<Slot, 2> slots;
    int64_t streamed_layers = 0;
  };

  void LoadLayer(int64_t layer, bool streamed, TensorLoader& loader);
  void MoveToHost(int64_t layer);
  void Fetch(int64_t layer, Slot& slot);

  const Setup& setup_;
  std::vector<Layer> layers_;
  // After the layers, since freeing a slot waits for the transfer that may be reading one.
  std::vector<Part> parts_;
  std::unique_ptr<ExpertCache> experts_;
  uint64_t checksum_ = 0;
};

}  // namespace longhaul
