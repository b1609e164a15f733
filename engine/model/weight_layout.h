// Gives each tensor of a checkpoint its type and its place. The code that places is also the code
// that sizes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/layers/layer_weights.h"
#include "engine/model/setup.h"
#include "kernels/device.h"
#include "kernels/views.h"

namespace longhaul {

struct SharedWeights {
  Matrix embedding;
  const float* final_norm = nullptr;
  Matrix head;
};

// Where one tensor goes: into rows of a matrix, or into floats.
struct Placement {
  int64_t row_bytes() const { return BytesOf(tensor->type, tensor->shape.back()); }

  std::string name;
  const TensorInfo* tensor = nullptr;
  // The rows that are taken from it. Those of stacked experts count through the whole stack.
  int64_t first_row = 0;
  int64_t rows = 0;
  Matrix matrix;
  int64_t first_output = 0;
  bool keeps_type = false;  // Whatever model.weights says.
  // A tensor that rotates part of a head has the channels that turn first, and pairs them among
  // themselves. The loader puts the rows of its first `partial_heads` heads in RopeSpec's order.
  int64_t partial_heads = 0;
  int64_t rotated_pairs = 0;
  float* floats = nullptr;  // They get (stored + offset) * gain.
  float offset = 0;
  float gain = 1;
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

  SharedWeights PlaceShared();
  LayerWeights PlaceLayer(int64_t layer);  // But for its experts.
  MlpWeights PlaceExpert(int64_t layer, int64_t expert);

  int64_t bytes() const { return arena_.used_bytes(); }
  const std::vector<Placement>& placements() const { return placements_; }

 private:
  struct Projection {
    std::string_view name;
    int64_t outputs = 0;
    // If the tensor is a stack of such matrices: their number, and which is meant.
    int64_t stacked = 0;
    int64_t index = 0;
  };

  enum class Role { kLayer, kTable, kRouter };

  Placement& Add(std::string name, const std::vector<int64_t>& shape);
  const float* Norm(const std::string& name, int64_t width, float gain = 1);
  Matrix Table(std::string_view name);
  Linear PlaceQkv(const std::string& prefix, const AttentionSpec& attention);
  Linear Stack(const std::string& prefix, const std::vector<Projection>& parts, int64_t inputs,
               bool biased, Role role = Role::kLayer);

  const Setup& setup_;
  bool headers_;
  std::string type_;
  Arena arena_;
  std::vector<Placement> placements_;
};

// The order in which layers leave the device. Any first few are spread evenly, so that the layers
// that stay give the others time to arrive.
std::vector<int64_t> StreamingOrder(int64_t layers);

struct WeightSizes {
  // Unless `headers` is set, it fetches no weights, and checks only those at hand.
  WeightSizes(const Setup& setup, bool headers, std::string_view type = {});

  // With so many layers streamed, and so many of each layer's experts held.
  int64_t DeviceBytes(int64_t streamed_layers = 0, int64_t expert_slots = kMaxExperts) const;
  int64_t HostBytes(int64_t streamed_layers) const;

  const Device* device;
  int64_t shared_bytes = 0;
  std::vector<int64_t> layer_bytes;  // In StreamingOrder.
  int64_t experts = 0;
  std::vector<int64_t> expert_bytes;  // Of one expert, for each layer that has them.
  int64_t step_bytes = 0;             // What decoding a token reads.
  DType usual_type = DType::kF32;
};

}  // namespace longhaul
