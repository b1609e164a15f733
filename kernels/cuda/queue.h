#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cuda/handles.h"
#include "kernels/cuda/pinned_host.h"

namespace longhaul::cuda {

// A stream, and a ring of pinned memory through which small data reaches it without a wait.
class Queue {
 public:
  static constexpr int64_t kMostBytes = 1 << 20;

  explicit Queue(PinnedHost& host);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() { cudaStreamSynchronize(stream()); }

  cudaStream_t stream() const { return stream_.get(); }

  // Pinned memory for work that is put on the stream before the next call. At most kMostBytes.
  std::byte* Take(int64_t bytes);

  void Finish() const { Check(cudaStreamSynchronize(stream()), "waiting for the GPU"); }

 private:
  static constexpr int kParts = 4;

  Buffer ring_;
  Stream stream_ = MakeStream();
  std::array<Event, kParts> left_;  // Each follows the last work that used its part.
  int part_ = 0;
  int64_t used_bytes_ = 0;
};

}  // namespace longhaul::cuda
