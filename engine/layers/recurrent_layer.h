// The mixing half of a layer that has a state in place of keys and values, for every back end.
//
// A step's own tokens change their sequence's state. Its drafts only read it, each along its own
// path, and their inputs are logged. The state goes through those that are kept afterwards, by the
// same arithmetic, so a rejected draft leaves no trace.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/attention/batch_layout.h"
#include "engine/layers/layer_spec.h"
#include "engine/layers/layer_weights.h"
#include "engine/layers/residual_stream.h"
#include "kernels/device.h"

namespace longhaul {

// One object serves all of a partition's recurrent layers in turn, for the step that `batch` has
// begun.
class RecurrentLayer {
 public:
  // All are 0 for a model that has none.
  struct Sizes {
    explicit Sizes(std::span<const LayerSpec> specs);

    int64_t state_bytes() const { return layers * spec.state_floats() * int64_t{sizeof(float)}; }
    int64_t stride() const { return RoundUp(spec.projected(), 4); }
    int64_t logged_floats() const { return spec.channels + spec.delta.row_floats(); }

    RecurrentSpec spec;
    int64_t layers = 0;
  };

  struct Scratch {
    Scratch(Arena& arena, const Sizes& sizes, int64_t rows, int64_t draft_rows);

    float* projections;  // [rows][stride]
    float* convolved;    // [rows][the delta rule's row, or channels]
    float* outputs;      // [rows][outputs]
    float* log;          // [layer][draft][the convolution's input, then the delta rule's row]
  };

  RecurrentLayer(Backend& backend, const Sizes& sizes, const BatchLayout& batch,
                 const Scratch& scratch);

  // Follows ReadyStates.
  void Begin(std::span<const Span> spans);

  // Takes the next recurrent layer's states through the step.
  void Advance(const LayerSpec& spec, const LayerWeights& weights, const ResidualStream& stream);
  // Follows Advance, and adds the layer's output to the stream.
  void Output(const LayerSpec& spec, const LayerWeights& weights, const ResidualStream& stream);

  // Takes a sequence's state through the drafts up to and including `row`.
  void Keep(int64_t row);

 private:
  // A span, with the state that it uses.
  struct Part {
    float* state = nullptr;
    int64_t first_row = 0;
    int64_t tokens = 0;
    int64_t rows = 0;
  };

  // The convolution's last inputs are a ring, by position.
  float* History(const Part& part, int64_t layer, int64_t position) const;
  float* DeltaState(const Part& part, int64_t layer) const;
  float* Logged(int64_t layer, int64_t draft) const;
  // Sets path_ to the rows of the drafts that lead to this one, and its own.
  void FindPath(int64_t row);

  void Convolve(Strided inputs, const RecurrentWeights& weights);
  void RunDelta(const RecurrentWeights& weights);
  void RunDrafts();
  void Log(Strided rows, int64_t floats, int64_t offset);

  Backend& backend_;
  Device& device_;
  Sizes sizes_;
  const RecurrentSpec& spec_;
  const BatchLayout& batch_;
  Scratch scratch_;

  // Of the step in progress. The vectors keep their memory between steps.
  int64_t layer_ = -1;  // Among the recurrent ones.
  std::vector<Part> parts_;
  std::vector<int64_t> path_;
  std::vector<const float*> pointers_;
  std::vector<DeltaRun> runs_;
  std::vector<Device::Move> moves_;
};

}  // namespace longhaul
