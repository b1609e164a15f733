// One device's part of the forward pass: its layers, and all the scratch that they use.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/attention/batch_layout.h"
#include "engine/attention/copy_heads.h"
#include "engine/attention/selector.h"
#include "engine/layers/attention_layer.h"
#include "engine/layers/expert_layer.h"
#include "engine/layers/layer_inputs.h"
#include "engine/layers/mlp_layer.h"
#include "engine/layers/predictor_input.h"
#include "engine/layers/recurrent_layer.h"
#include "engine/model/setup.h"
#include "engine/model/weights.h"

namespace longhaul {

struct Step {
  std::span<const Span> spans;
  int64_t rows = 0;
  std::optional<int64_t> prefill_position;  // As ResidualStream has it.
  // If set, the step ends once this layer has stored what later tokens will need.
  std::optional<int64_t> last_layer;
  CopyProbe* probe = nullptr;
};

class PartitionRunner {
 public:
  // The references outlive it. A step has at most `step_rows` rows.
  PartitionRunner(const Setup& setup, const Partition& partition, Weights& weights,
                  int64_t step_rows);

  // What it needs besides the weights, for a text of `stripes`.
  static int64_t DeviceBytes(const Setup& setup, const Partition& partition, int64_t step_rows,
                             int64_t stripes);
  static int64_t HostBytes(const Setup& setup, const Partition& partition, int64_t step_rows);

  // Makes room for retrieving from a text of `stripes`.
  void ReserveSelection(int64_t stripes, bool index_on_host) {
    selector_.Reserve(stripes, index_on_host);
  }

  // A step takes every partition through each of these in turn. Run starts from the output of the
  // partition `before`, or from the tokens if that is null, and doesn't wait for a GPU unless it
  // has to. What is Pending has to be copied out before Finish.
  void Begin(const Step& step);
  void Run(const Step& step, const PartitionRunner* before);
  Device::Download Pending() { return selector_.Pending(); }
  void Finish();

  // Gives a sequence what the drafts on the path to a row have left behind.
  void Keep(int64_t row);

  // Of the last step.
  const BatchLayout& batch() const { return batch_; }
  const ResidualStream& stream() const { return stream_; }

 private:
  struct Scratch {
    Scratch(Arena& arena, const Setup& setup, const Partition& partition, int64_t rows);
    static int64_t Bytes(const Setup& setup, const Partition& partition, int64_t rows);

    float* residual;
    float* normed;
    AttentionLayer::Scratch attention;
    RecurrentLayer::Scratch recurrent;
    MlpLayer mlp;
    ExpertLayer::Scratch experts;
    LayerInputs layer_inputs;
    PredictorInput predictor_input;
    std::byte* workspace;
    std::byte* spare_stripes;
  };

  void Embed(std::span<const Span> spans);
  void Receive(const PartitionRunner& before);
  void RunLayers(const Step& step);

  const Setup& setup_;
  const Partition& partition_;
  Backend& backend_;
  Weights& weights_;
  Buffer scratch_memory_;
  Scratch scratch_;
  ResidualStream stream_;
  BatchLayout batch_;
  Selector selector_;
  AttentionLayer attention_;
  RecurrentLayer recurrent_;
  ExpertLayer experts_;
};

}  // namespace longhaul
