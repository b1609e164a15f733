#pragma once

#include <cstdint>
#include <vector>

#include "engine/model/spec.h"
#include "engine/reporter.h"
#include "io/model_files.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

// One or more of a checkpoint's projections of the same input, stacked.
struct Linear {
  Matrix matrix;
  const float* bias = nullptr;
};

struct LayerWeights {
  const float* attention_norm = nullptr;
  Linear qkv;
  HeadNorms head_norms;
  Linear output;
  const float* mlp_norm = nullptr;
  Linear gate_up;
  Linear down;
};

struct Weights {
  // Tensors pass through a host buffer of this size, so no file is mapped or held whole.
  static constexpr int64_t kStagingBytes = 1 << 20;

  // Checks every tensor's presence and shape, from the headers alone. With no `files`, takes the
  // type that the configuration declares.
  static int64_t Bytes(const ModelSpec& spec, const Backend& backend, ModelFiles* files);

  static Weights Load(const ModelSpec& spec, ModelFiles& files, Device& device, Backend& backend,
                      Reporter& reporter);

  Matrix embedding;
  std::vector<LayerWeights> layers;
  const float* final_norm = nullptr;
  Matrix head;
  uint64_t checksum = 0;  // Of every tensor's bytes.
  Buffer memory;
};

}  // namespace longhaul
