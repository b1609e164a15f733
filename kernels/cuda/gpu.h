// The way in to the CUDA back end. A build without the CUDA Toolkit has no_cuda.cc behind it.
#pragma once

#include <memory>
#include <string>

#include "io/notice.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace longhaul {

struct Gpu {
  std::shared_ptr<Device> device;
  std::shared_ptr<Backend> backend;  // Keeps the device alive.
};

// Throws, with the reason: kBadInput if there is no such GPU to use, kDoesNotFit if it is full.
Gpu OpenGpu(int ordinal, const NoticeFn& notice);

// Whether a failure of OpenGpu is worth telling a user who didn't ask for a GPU.
bool ExpectsGpu();

}  // namespace longhaul
