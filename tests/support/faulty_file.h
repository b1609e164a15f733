#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "io/async_file.h"
#include "longhaul/error.h"

namespace longhaul::testing {

// Shared by any number of files that one thread uses at a time. Reads are requests, counted from 0
// in the order in which they were started. A test may change the faults between batches.
struct FileFaults {
  std::optional<int64_t> disk_full_after_bytes;  // A write that would pass this total fails.
  std::optional<int64_t> fail_read;
  std::optional<int64_t> corrupt_read;  // One bit of its first byte is flipped.
  // Holds requests back until Wait, then runs them one by one in random order. A caller that
  // touches a buffer too early then gets wrong bytes every time, not once in a while.
  std::optional<uint32_t> shuffle_seed;

  int64_t reads = 0;
  int64_t bytes_written = 0;
};

class FaultyFile final : public AsyncFile {
 public:
  FaultyFile(std::unique_ptr<AsyncFile> file, std::shared_ptr<FileFaults> faults)
      : file_(std::move(file)),
        faults_(std::move(faults)),
        random_(faults_->shuffle_seed.value_or(0)) {}

  void StartReads(std::span<const IoRequest> requests) override {
    for (const IoRequest& request : requests) {
      const int64_t index = faults_->reads++;
      if (index == faults_->fail_read) {
        Fail(ErrorCode::kIo, "cannot read the faulty file: Input/output error");
        continue;
      }
      if (index == faults_->corrupt_read) to_corrupt_ = request.bytes;
      Start({request, false});
    }
  }

  void StartWrites(std::span<const IoRequest> requests) override {
    for (const IoRequest& request : requests) {
      const int64_t total = faults_->bytes_written + std::ssize(request.bytes);
      if (total > faults_->disk_full_after_bytes.value_or(total)) {
        Fail(ErrorCode::kDoesNotFit, "cannot write the faulty file: No space left on device");
        continue;
      }
      faults_->bytes_written = total;
      Start({request, true});
    }
  }

  void Wait() override {
    std::vector<Held> held = std::exchange(held_, {});
    const std::span<std::byte> to_corrupt = std::exchange(to_corrupt_, {});
    const std::optional<Error> failure = std::exchange(failure_, std::nullopt);
    file_->Wait();
    std::shuffle(held.begin(), held.end(), random_);
    for (const Held& one : held) {
      Forward(one);
      file_->Wait();
    }
    if (!to_corrupt.empty()) to_corrupt.front() ^= std::byte{1};
    if (failure) throw Error(*failure);
  }

  std::string_view method() const override { return file_->method(); }

 private:
  struct Held {
    IoRequest request;
    bool is_write;
  };

  void Start(const Held& one) { faults_->shuffle_seed ? held_.push_back(one) : Forward(one); }

  void Forward(const Held& one) {
    one.is_write ? file_->StartWrites({&one.request, 1}) : file_->StartReads({&one.request, 1});
  }

  void Fail(ErrorCode code, const char* message) {
    if (!failure_) failure_.emplace(code, message);
  }

  std::unique_ptr<AsyncFile> file_;
  std::shared_ptr<FileFaults> faults_;
  std::mt19937 random_;
  std::vector<Held> held_;
  std::span<std::byte> to_corrupt_;
  std::optional<Error> failure_;
};

}  // namespace longhaul::testing
