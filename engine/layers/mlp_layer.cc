#include "engine/layers/mlp_layer.h"

namespace longhaul {

MlpLayer::MlpLayer(Arena& arena, int64_t rows, int64_t width)
    : gate_up_(arena.Take<float>(rows * 2 * width)), gated_(arena.Take<float>(rows * width)) {}

void MlpLayer::Forward(const LayerSpec& spec, const LayerWeights& weights,
                       const ResidualStream& stream) {
  stream.Project(weights.mlp_norm, spec.norms.epsilon, weights.mlp.gate_up, gate_up_);
  stream.backend.Gate(spec.mlp.activation, gate_up_, stream.rows, spec.mlp.width, gated_);
  stream.Add(gated_, weights.mlp.down, weights.mlp_post_norm, spec.norms.epsilon);
}

}  // namespace longhaul
