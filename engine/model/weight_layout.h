// Gives each tensor of a checkpoint its type and its place. The code that places is also the code
// that sizes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/layers/layer_inputs.h"
#include "engine/layers/layer_weights.h"
#include "engine/layers/predictor_input.h"
#include "engine/model/placement.h"
#include "engine/model/setup.h"
#include "kernels/device.h"
#include "kernels/views.h"

namespace longhaul {

struct SharedWeights {
  Matrix embedding;
  const float* final_norm = nullptr;
  Matrix head;
  LayerInputTables layer_inputs;
  PredictorWeights predictor;
};

// Of one buffer. Over a null base it only measures.
class WeightLayout {
 public:
  // With `headers`, it checks each tensor's presence and shape. Without, it takes the type that the
  // configuration declares. `type` stands in for model.weights.
  WeightLayout(const Setup& setup, bool headers, std::byte* base, std::string_view type = {})
      : setup_(setup),
        headers_(headers),
        type_(type.empty() ? setup.config.model.weights : type),
        arena_(base) {}

  // The first partition has the embeddings, and the last has the head. If that or a predictor needs
  // the embedding, the last has a copy. A predictor has no embedding and no head of its own.
  SharedWeights PlaceShared(const Partition& partition = {});
  LayerWeights PlaceLayer(int64_t layer);  // But for its experts.
  MlpWeights PlaceExpert(int64_t layer, int64_t expert);

  int64_t bytes() const { return arena_.used_bytes(); }
  const std::vector<Placement>& placements() const { return placements_; }

 private:
  enum class Role { kLayer, kTable, kExpert, kGate };

  struct Projection {
    std::string_view name;
    int64_t outputs = 0;  // That it has as it is stored.
    RowOrder order;
    Role role = Role::kLayer;
    // If the tensor is a stack of such matrices: their number, and which is meant.
    int64_t stacked = 0;
    int64_t index = 0;
  };

  bool Has(const std::string& stem) const;
  Placement& Add(const std::string& stem, std::string_view kind, const std::vector<int64_t>& shape);
  Placement& Floats(const std::string& stem, int64_t count, std::string_view kind = "weight");
  const float* Norm(const std::string& stem, int64_t width, float gain = 1,
                    const RowOrder& order = {});
  Matrix Table(std::string_view name, int64_t width);
  DType AddRows(const std::string& prefix, const Projection& part, int64_t inputs);
  Linear Stack(const std::string& prefix, const std::vector<Projection>& parts, int64_t inputs,
               bool biased = false);

  // In layer_layout.cc.
  std::string PrefixOf(int64_t layer) const;
  void PlaceAttention(const std::string& prefix, const LayerSpec& layer, LayerWeights& weights);
  void PlaceRecurrent(const std::string& prefix, const RecurrentSpec& recurrent,
                      LayerWeights& weights);
  void PlaceRouter(const std::string& prefix, const MlpSpec& mlp, LayerWeights& weights);

  const Setup& setup_;
  bool headers_;
  std::string type_;
  Arena arena_;
  std::vector<Placement> placements_;
};

// The order in which a partition's layers leave its device. Any first few are spread evenly, so
// that the layers that stay give the others time to arrive.
std::vector<int64_t> StreamingOrder(const Partition& partition);

struct WeightSizes {
  // Those of one partition.
  struct Part {
    // With so many layers streamed, and so many of each layer's experts held.
    int64_t DeviceBytes(int64_t streamed_layers, int64_t held_experts) const;
    int64_t HostBytes(int64_t streamed_layers) const;

    const Device* device = nullptr;
    int64_t shared_bytes = 0;
    std::vector<int64_t> layer_bytes;   // In StreamingOrder.
    std::vector<int64_t> expert_bytes;  // Of one expert, for each layer that has them.
  };

  // Unless `headers` is set, it fetches no weights, and checks only those at hand.
  WeightSizes(const Setup& setup, bool headers, std::string_view type = {});

  // Of them all.
  int64_t DeviceBytes() const;

  std::vector<Part> parts;
  int64_t experts = 0;
  int64_t expert_bytes = 0;  // Of one expert of each layer.
  int64_t step_bytes = 0;    // What decoding a token reads.
  DType usual_type = DType::kF32;
};

}  // namespace longhaul
