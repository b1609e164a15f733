// The arithmetic of a BERT-type encoder, in floats and on the calling thread. It has no state, so
// any number of threads may share one, each with a sequence of its own.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace longhaul {

namespace cpu {
struct KernelTable;
}  // namespace cpu

// Weights in the layout of the CPU's products, and their bias.
struct Dense {
  Dense() = default;
  // `weights` is [outputs][inputs].
  Dense(std::span<const float> weights, std::vector<float> bias);

  int64_t outputs = 0;
  int64_t inputs = 0;
  std::vector<float> panels;
  std::vector<float> bias;
};

struct LayerNormWeights {
  std::vector<float> weight;
  std::vector<float> bias;
  float epsilon = 0;
};

// Every token sees every other.
struct FullAttention {
  static int64_t WorkspaceFloats(int64_t tokens, int64_t head_dim);

  const float* projections = nullptr;  // [tokens][query, key, value][heads][head_dim]
  int64_t tokens = 0;
  int64_t rows = 0;  // Only the first so many tokens get a result.
  int64_t heads = 0;
  int64_t head_dim = 0;
  float* out = nullptr;  // [rows][heads][head_dim]
  float* workspace = nullptr;
};

class EncoderKernels {
 public:
  explicit EncoderKernels(const cpu::KernelTable& table) : table_(&table) {}

  // Kernels of one name give the same bits.
  std::string_view name() const;

  // out[rows][outputs] = in[rows][inputs] x weights^T + bias (+ out, with `accumulate`).
  void Multiply(const float* in, int64_t rows, const Dense& dense, float* out,
                bool accumulate = false) const;
  void LayerNorm(float* values, int64_t rows, const LayerNormWeights& norm) const;
  void Gelu(std::span<float> values) const;
  void Attend(const FullAttention& attention) const;

 private:
  const cpu::KernelTable* table_;
};

}  // namespace longhaul
