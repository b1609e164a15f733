// The attention half of a layer, for every family and back end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/attention/attention_lists.h"
#include "engine/attention/batch_layout.h"
#include "engine/attention/copy_heads.h"
#include "engine/attention/mapped_attention.h"
#include "engine/attention/policy.h"
#include "engine/attention/selector.h"
#include "engine/attention/wave_attention.h"
#include "engine/layers/layer_spec.h"
#include "engine/layers/layer_weights.h"
#include "engine/layers/residual_stream.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

// One object serves all of a partition's layers in turn, for the step that `batch` has begun.
class AttentionLayer {
 public:
  struct Scratch {
    Scratch(Arena& arena, const HeadShape& shape, int64_t rows, int64_t partials_bytes, bool gated);

    float* projections;  // [rows][row_floats]
    std::byte* partials;
    float* attended;  // [rows][heads][head_dim]
    float* gates;     // The same.
    float* log_sums;  // [rows][heads]
  };

  struct Layer {
    int64_t index;
    const LayerSpec& spec;
    const LayerLanes& lanes;  // With the sets of this kind of step.
    const LayerWeights& weights;
  };

  // `shape` has the largest of each size. The references outlive it.
  AttentionLayer(Backend& backend, const HeadShape& shape, const AttentionPolicy& policy,
                 BatchLayout& batch, Selector& selector, const Scratch& scratch, int64_t step_rows);

  // Follows the batch's and the selector's, and all the layers of the partition `before`, if any.
  void Begin(const AttentionLayer* before);
  // Makes the queries, keys and values, and stores the last two.
  void StoreKv(const Layer& layer, const ResidualStream& stream);
  // Follows StoreKv, and adds the layer's output to the stream. `probe` may be null.
  void Attend(const Layer& layer, const ResidualStream& stream, CopyProbe* probe);
  // Call once the step's choices are on the host.
  void Finish() { mapped_.Finish(); }

 private:
  void FillSpareHeads(const LayerLanes& lanes);
  void ScaleQueries(const Layer& layer, const ResidualStream& stream);
  int64_t AttendedPosition(const BatchLayout::Row& row) const;

  const AttentionPolicy& policy_;
  BatchLayout& batch_;
  Selector& selector_;
  Scratch scratch_;
  AttentionLists lists_;
  MappedAttention mapped_;
  WaveAttention waves_;
  std::vector<KvTarget> targets_;
  std::vector<std::byte*> target_blocks_;  // [row][KV head]
  std::vector<Device::Move> moves_;
};

}  // namespace longhaul
