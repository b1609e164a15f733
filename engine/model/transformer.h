// The forward pass of every supported family, for every back end.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/model/setup.h"
#include "engine/model/weights.h"
#include "engine/retrieval/block_attention.h"
#include "engine/retrieval/copy_heads.h"
#include "engine/retrieval/selector.h"
#include "engine/retrieval/step.h"

namespace longhaul {

class Transformer {
 public:
  // A step has at most `step_rows` rows.
  Transformer(const Setup& setup, Weights weights, int64_t step_rows);

  // What it needs besides the weights, for a text of `stripes`.
  static int64_t DeviceBytes(const Setup& setup, int64_t step_rows, int64_t stripes);
  static int64_t HostBytes(const Setup& setup, int64_t step_rows);

  int64_t step_rows() const { return step_rows_; }
  const DraftRoom& draft_room() const { return step_.room(); }
  // The most that a step can have. One that reads starts at `position`.
  int64_t MostRows(int64_t position, bool reading) const;
  uint64_t weights_checksum() const { return weights_.checksum(); }
  Weights& weights() { return weights_; }

  // Makes room for retrieving from a text of `stripes`.
  void ReserveSelection(int64_t stripes) { selector_.Reserve(stripes); }

  // Runs one step and adds its tokens to their tracks, which are all different. A retrieving
  // track's index has caught up. A track with drafts waits for Keep.
  void Forward(std::span<const Span> spans, CopyProbe* probe = nullptr);

  // Adds the drafts on the path to a row of the last step to their track, and drops the others.
  // The row of a span's last token keeps none.
  void Keep(int64_t row);

  // The logits after a row of the last step, valid until the next call. They are computed a slice
  // of rows at a time, so asking for rows in order is quick and takes little memory.
  float* DeviceLogits(int64_t row);
  std::span<const float> Logits(int64_t row);

 private:
  struct Scratch {
    Scratch(Arena& arena, const Setup& setup, int64_t rows);
    static int64_t Bytes(const Setup& setup, int64_t rows);

    float* residual;
    float* normed;
    float* projections;
    std::byte* partials;
    float* attended;
    float* log_sums;
    float* gate_up;
    float* gated;
    float* logits;
    std::byte* workspace;
    std::byte* spare_stripes;
  };

  void StoreKv(int64_t layer, const LayerWeights& weights);
  void Attend(int64_t layer, const LayerWeights& weights, CopyProbe* probe);
  void FeedForward(const LayerWeights& layer);
  void Project(const float* in, const Linear& linear, float* out, bool accumulate);

  const Setup& setup_;
  Backend& backend_;
  Weights weights_;
  int64_t step_rows_;
  Buffer scratch_memory_;
  Scratch scratch_;
  Step step_;
  Selector selector_;
  BlockAttention attention_;
  std::vector<KvTarget> targets_;
  std::vector<std::byte*> target_blocks_;  // [row][KV head]
  std::vector<float> host_logits_;

  // Of the last step.
  int64_t rows_ = 0;
  std::optional<int64_t> reading_position_;
  std::vector<int64_t> logit_rows_;
  int64_t slice_begin_ = 0;  // In logit_rows_.
  int64_t slice_end_ = 0;
};

}  // namespace longhaul
