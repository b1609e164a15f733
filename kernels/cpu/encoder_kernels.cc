#include "kernels/cpu/encoder_kernels.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cpu/kernel_table.h"

namespace longhaul {
namespace {

using cpu::kMostMatmulRows;
using cpu::kPanel;

int64_t PanelFloats(int64_t outputs, int64_t inputs) {
  return RoundUp(outputs, kPanel) * RoundUp(inputs, 2);
}

// The products only read it.
Matrix MatrixAt(const float* panels, int64_t outputs, int64_t inputs) {
  return {DType::kF32, outputs, inputs, reinterpret_cast<std::byte*>(const_cast<float*>(panels))};
}

// The weight of an output and an input is at `from[output * output_stride + input * input_stride]`.
Matrix Pack(const float* from, int64_t outputs, int64_t output_stride, int64_t inputs,
            int64_t input_stride, float* panels) {
  std::fill_n(panels, PanelFloats(outputs, inputs), 0.0F);
  for (int64_t first = 0; first < outputs; first += kPanel) {
    float* panel = panels + PanelFloats(first, inputs);
    const int64_t lanes = std::min(kPanel, outputs - first);
    for (int64_t input = 0; input < inputs; ++input) {
      const float* column = from + first * output_stride + input * input_stride;
      for (int64_t lane = 0; lane < lanes; ++lane) {
        panel[cpu::PanelIndex(DType::kF32, 0, input) + lane] = column[lane * output_stride];
      }
    }
  }
  return MatrixAt(panels, outputs, inputs);
}

void Run(const cpu::KernelTable& table, const Matmul& matmul) {
  const int64_t parts = CeilDiv(matmul.rows, kMostMatmulRows);
  const int64_t rows = RoundUp(CeilDiv(matmul.rows, parts), int64_t{cpu::kInputTileRows});
  for (int64_t row = 0; row < matmul.rows; row += rows) {
    table.multiply(matmul, {row, std::min(matmul.rows, row + rows)},
                   {0, CeilDiv(matmul.weights.outputs, kPanel)});
  }
}

}  // namespace

Dense::Dense(std::span<const float> weights, std::vector<float> bias)
    : outputs(std::ssize(bias)),
      inputs(std::ssize(weights) / outputs),
      panels(PanelFloats(outputs, inputs)),
      bias(std::move(bias)) {
  Pack(weights.data(), outputs, inputs, inputs, 1, panels.data());
}

int64_t FullAttention::WorkspaceFloats(int64_t tokens, int64_t head_dim) {
  return PanelFloats(tokens, head_dim) + PanelFloats(head_dim, tokens) +
         kMostMatmulRows * (head_dim + tokens);
}

std::string_view EncoderKernels::name() const { return table_->name; }

void EncoderKernels::Multiply(const float* in, int64_t rows, const Dense& dense, float* out,
                              bool accumulate) const {
  Run(*table_, {.in = in,
                .rows = rows,
                .weights = MatrixAt(dense.panels.data(), dense.outputs, dense.inputs),
                .bias = dense.bias.data(),
                .out = out,
                .accumulate = accumulate});
}

void EncoderKernels::LayerNorm(float* values, int64_t rows, const LayerNormWeights& norm) const {
  const int64_t width = std::ssize(norm.weight);
  for (int64_t row = 0; row < rows; ++row) {
    table_->layer_norm(values + row * width, width, norm.weight.data(), norm.bias.data(),
                       norm.epsilon);
  }
}

void EncoderKernels::Gelu(std::span<float> values) const {
  table_->gelu(values.data(), std::ssize(values));
}

// A head's keys and its values are packed as weights, so that both of its steps are products.
void EncoderKernels::Attend(const FullAttention& attention) const {
  const auto [projections, tokens, rows, heads, dim, out, workspace] = attention;
  const int64_t width = heads * dim;
  float* value_panels = workspace + PanelFloats(tokens, dim);
  float* queries = value_panels + PanelFloats(dim, tokens);
  float* scores = queries + kMostMatmulRows * dim;
  const float scale = 1 / std::sqrt(static_cast<float>(dim));
  for (int64_t head = 0; head < heads; ++head) {
    const float* own = projections + head * dim;
    const Matrix keys = Pack(own + width, tokens, 3 * width, dim, 1, workspace);
    const Matrix values = Pack(own + 2 * width, dim, 1, tokens, 3 * width, value_panels);
    for (int64_t first = 0; first < rows; first += kMostMatmulRows) {
      const int64_t count = std::min(kMostMatmulRows, rows - first);
      for (int64_t row = 0; row < count; ++row) {
        std::copy_n(own + (first + row) * 3 * width, dim, queries + row * dim);
      }
      Run(*table_, {.in = queries, .rows = count, .weights = keys, .out = scores});
      for (int64_t row = 0; row < count; ++row) {
        table_->softmax(scores + row * tokens, tokens, scale);
      }
      Run(*table_, {.in = scores,
                    .rows = count,
                    .weights = values,
                    .out = out + first * width + head * dim,
                    .out_stride = width});
    }
  }
}

}  // namespace longhaul
