// The feed-forward half of a layer that is a mixture of experts, for every family and back end.
//
// A *visit* is one row's use of one expert. Visits are sorted by expert, so that each expert is one
// matmul, and a row then adds up its own in the order of their scores. So its bits depend neither
// on the other rows nor on which experts were in memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/layers/layer_spec.h"
#include "engine/layers/layer_weights.h"
#include "engine/layers/mlp_layer.h"
#include "engine/layers/residual_stream.h"
#include "kernels/device.h"

namespace longhaul {

// Holds some of each layer's experts on the device.
class ExpertSource {
 public:
  virtual int64_t slots() const = 0;  // For each layer.
  virtual bool Has(int64_t layer, int64_t expert) const = 0;
  // One that it lacks will soon be used.
  virtual void Expect(int64_t layer, int64_t expert) = 0;
  // It stays until slots() others of its layer have been used.
  virtual const MlpWeights& Use(int64_t layer, int64_t expert) = 0;

 protected:
  ~ExpertSource() = default;
};

// One object serves all of a partition's layers in turn.
class ExpertLayer {
 public:
  // The largest of each, over the layers. All are 0 for a dense model.
  struct Sizes {
    Sizes(std::span<const LayerSpec> layers, int64_t rows);

    int64_t HostBytes() const;

    int64_t scores = 0;
    int64_t visits = 0;
    int64_t width = 0;
    int64_t shared_rows = 0;
  };

  struct Scratch {
    Scratch(Arena& arena, const Sizes& sizes, int64_t hidden);

    float* scores;   // [rows][experts]
    float* visits;   // [visits][hidden]: the inputs, and then the outputs.
    float* gate_up;  // [visits][gate, up][width]
    float* gated;    // [visits][width]
    float* shared;   // [rows][hidden]
  };

  ExpertLayer(Device& device, const Sizes& sizes, const Scratch& scratch, MlpLayer& mlp);

  void Forward(int64_t layer, const LayerSpec& spec, const LayerWeights& weights,
               ExpertSource& source, const ResidualStream& stream);

 private:
  // The visits [first, first + count) to one expert.
  struct Group {
    int32_t expert = 0;
    int32_t first = 0;
    int32_t count = 0;
    const MlpWeights* weights = nullptr;
  };

  void Route(const ExpertsSpec& spec, const LayerWeights& weights, int64_t rows);
  // Adds the experts' and the shared MLP's outputs to the stream.
  void Join(const LayerSpec& spec, const LayerWeights& weights, const ResidualStream& stream);
  void SortVisits(int64_t layer, const ExpertsSpec& spec, const ExpertSource& source);
  void RunWave(const MlpSpec& spec, std::span<const Group> wave, const ResidualStream& stream);
  void MultiplyEach(std::span<const Group> wave, Linear MlpWeights::*which, const float* in,
                    float* out, const ResidualStream& stream);

  Device& device_;
  Scratch scratch_;
  MlpLayer& mlp_;
  std::vector<float> scores_;
  std::vector<float> factors_;
  std::vector<RowMix::Term> shared_gates_;  // By row.
  std::vector<int32_t> ranking_;
  // By row and rank. A term's `row` is first its expert, and then its visit.
  std::vector<RowMix::Term> choices_;
  std::vector<RowMix::Term> sources_;  // By visit.
  std::vector<Group> groups_;
  std::vector<Matmul> matmuls_;
};

}  // namespace longhaul
