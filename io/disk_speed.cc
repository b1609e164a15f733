#include "io/disk_speed.h"

#include <fmt/core.h>

#include <chrono>
#include <memory>
#include <random>
#include <vector>

#include "io/file.h"

namespace longhaul {
namespace {

constexpr int64_t kBatchBytes = 8 << 20;

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct alignas(kIoAlignment) Batch {
  uint64_t words[kBatchBytes / 8];
};

}  // namespace

DiskSpeed MeasureDisk(const std::filesystem::path& dir, IoMethod method, int64_t file_bytes,
                      int64_t block_bytes, const NoticeFn& notice) {
  std::mt19937_64 random(std::random_device{}());
  const auto batch = std::make_unique<Batch>();
  for (uint64_t& word : batch->words) word = random();  // Some drives compress.
  const std::span<std::byte> memory = std::as_writable_bytes(std::span(batch->words));

  CreatePrivateDirectories(dir);
  const std::filesystem::path path = dir / fmt::format("speed-{:016x}", random());
  const std::unique_ptr<AsyncFile> file = OpenAsyncFile(path, method, notice);
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
  DiskSpeed speed = {.method = std::string(file->method())};

  double start = Now();
  int64_t written = 0;
  for (; written < file_bytes; written += kBatchBytes) {
    const IoRequest request = {written, memory};
    file->StartWrites({&request, 1});
    file->Wait();
  }
  speed.write_bytes_per_s = static_cast<double>(written) / (Now() - start);

  std::vector<IoRequest> requests(kBatchBytes / block_bytes);
  int64_t read = 0;
  for (start = Now(); Now() - start < 0.5; read += std::ssize(requests) * block_bytes) {
    for (int64_t i = 0; i < std::ssize(requests); ++i) {
      requests[i] = {static_cast<int64_t>(random() % (written / block_bytes)) * block_bytes,
                     memory.subspan(i * block_bytes, block_bytes)};
    }
    file->StartReads(requests);
    file->Wait();
  }
  speed.random_read_bytes_per_s = static_cast<double>(read) / (Now() - start);
  return speed;
}

}  // namespace longhaul
