#include "engine/layers/residual_stream.h"

namespace longhaul {
namespace {

void ApplyLinear(const ResidualStream& stream, const float* in, const Linear& linear, float* out,
                 bool accumulate) {
  int64_t first = 0;
  for (const Matrix& matrix : linear.matrices) {
    stream.backend.Multiply({.in = in,
                             .rows = stream.rows,
                             .weights = matrix,
                             .bias = linear.bias == nullptr ? nullptr : linear.bias + first,
                             .out = out + first,
                             .accumulate = accumulate,
                             .workspace = stream.workspace,
                             .prefill_position = stream.prefill_position,
                             .out_stride = linear.outputs});
    first += matrix.outputs;
  }
}

}  // namespace

void ResidualStream::Project(const float* norm, float epsilon, const Linear& linear,
                             float* out) const {
  backend.RmsNorm(residual, rows, hidden, norm, epsilon, normed);
  ApplyLinear(*this, normed, linear, out, false);
}

void ResidualStream::Add(const float* in, const Linear& linear, const float* post_norm,
                         float epsilon) const {
  if (post_norm == nullptr) return ApplyLinear(*this, in, linear, residual, true);
  ApplyLinear(*this, in, linear, normed, false);
  backend.AddRmsNorm(normed, rows, hidden, post_norm, epsilon, residual);
}

}  // namespace longhaul
