// The way in to the CUDA back end. A build without the CUDA Toolkit has no_cuda.cc behind it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/notice.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

struct Gpu {
  std::shared_ptr<Device> device;
  std::shared_ptr<Backend> backend;  // Keeps the device alive.
};

// Throws, with the reason: kBadInput if there is no such GPU to use, kDoesNotFit if it is full.
std::vector<Gpu> OpenGpus(std::span<const int> ordinals, const NoticeFn& notice);

inline Gpu OpenGpu(int ordinal, const NoticeFn& notice) {
  return OpenGpus({&ordinal, 1}, notice)[0];
}

// Whether a failure of OpenGpus is worth telling a user who didn't ask for a GPU.
bool ExpectsGpu();

}  // namespace longhaul
