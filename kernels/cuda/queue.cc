#include "kernels/cuda/queue.h"

#include "io/check.h"
#include "io/units.h"
#include "kernels/integers.h"

namespace longhaul::cuda {

Queue::Queue(PinnedHost& host) : ring_(host, kParts * kMostBytes, "staging") {
  if (host.Mapped(ring_.data()) == nullptr) {
    throw Error(ErrorCode::kDoesNotFit,
                fmt::format("cannot pin even {} of host memory", FormatBytes(ring_.size())));
  }
  for (Event& event : left_) event = MakeEvent();
}

std::byte* Queue::Take(int64_t bytes) {
  LONGHAUL_CHECK(bytes <= kMostBytes);
  if (used_bytes_ + bytes > kMostBytes) {
    Check(cudaEventRecord(left_[part_].get(), stream()), "recording an event");
    part_ = (part_ + 1) % kParts;
    used_bytes_ = 0;
    Check(cudaEventSynchronize(left_[part_].get()), "waiting for the GPU");
  }
  std::byte* taken = ring_.data() + part_ * kMostBytes + used_bytes_;
  used_bytes_ += RoundUp(bytes, 256);
  return taken;
}

}  // namespace longhaul::cuda
