#include "io/system.h"
#include "kernels/cuda/gpu.h"
#include "longhaul/error.h"

namespace longhaul {

std::vector<Gpu> OpenGpus(std::span<const int> /*ordinals*/, const NoticeFn& /*notice*/) {
  throw Error(ErrorCode::kBadInput,
              "this build has no CUDA back end; install the CUDA Toolkit and build again");
}

bool ExpectsGpu() { return HasNvidiaCard(); }

}  // namespace longhaul
