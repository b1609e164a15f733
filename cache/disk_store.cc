#include "cache/disk_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <system_error>
#include <utility>

#include "io/checksum.h"
#include "io/system.h"
#include "io/units.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtension = ".kv";
constexpr auto kLeftoverLifetime = std::chrono::days(7);

struct Listed {
  fs::path path;
  int64_t bytes = 0;
  fs::file_time_type written;
};

// The oldest first. Other processes come and go meanwhile, so what can't be examined is passed
// over.
std::vector<Listed> ListFiles(const fs::path& dir) {
  std::vector<Listed> files;
  std::error_code error;
  for (fs::directory_iterator it(dir, error), end; !error && it != end; it.increment(error)) {
    std::error_code gone;
    const auto bytes = static_cast<int64_t>(it->file_size(gone));
    if (gone || it->path().extension() != kExtension) continue;
    files.push_back({it->path(), bytes, it->last_write_time(gone)});
  }
  std::sort(files.begin(), files.end(),
            [](const Listed& a, const Listed& b) { return a.written < b.written; });
  return files;
}

fs::path PathOf(const fs::path& dir, uint64_t name) {
  return dir / fmt::format("{:016x}{}", name, kExtension);
}

// A file that can't be removed now is a leftover for a later run.
void Remove(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

}  // namespace

StripeFile::StripeFile(DiskStore& store, File lock, std::optional<uint64_t> name)
    : store_(store), geometry_(store.geometry_), lock_(std::move(lock)), name_(name) {
  try {
    file_ = store.open_(lock_.path());
  } catch (const Error&) {
    if (lock_.Size() == 0) Remove(lock_.path());
    throw;
  }
  if (!name_) Remove(lock_.path());
}

StripeFile::~StripeFile() {
  store_.used_bytes_ -= stripes_ * geometry_.record_bytes();
  if (name_ && (finished_ || stripes_ == 0)) Remove(lock_.path());
}

uint64_t StripeFile::ChecksumOf(int64_t block, const std::byte* data) const {
  // Seeded, so that a sound block in the wrong place or the wrong file fails too.
  return Checksum({data, static_cast<size_t>(geometry_.block_bytes)}, name_.value_or(0) + block);
}

void StripeFile::CountStripe() {
  ++stripes_;
  store_.used_bytes_ += geometry_.record_bytes();
  store_.peak_bytes_ = std::max(store_.peak_bytes_, store_.used_bytes_);
}

bool StripeFile::Recover() {
  const std::span<std::byte> record = store_.record_.bytes();
  const IoRequest request = {stripes_ * geometry_.record_bytes(), record};
  bool sound = request.offset + geometry_.record_bytes() <= lock_.Size();
  if (sound) {
    file_->StartReads({&request, 1});
    file_->Wait();
    checksums_.resize((stripes_ + 1) * geometry_.lanes);
    const int64_t first = stripes_ * geometry_.lanes;
    std::memcpy(&checksums_[first], &record[geometry_.lanes * geometry_.slot_bytes()],
                geometry_.lanes * sizeof(uint64_t));
    for (int64_t lane = 0; sound && lane < geometry_.lanes; ++lane) {
      sound = checksums_[first + lane] ==
              ChecksumOf(first + lane, &record[lane * geometry_.slot_bytes()]);
    }
  }
  if (!sound) {
    lock_.Truncate(request.offset);
    return false;
  }
  CountStripe();
  return true;
}

void StripeFile::Append(std::span<const std::byte* const> blocks) {
  if (store_.used_bytes_ + geometry_.record_bytes() > store_.capacity_bytes_) {
    ThrowFull(fmt::format("cache.disk allows {}", FormatBytes(store_.capacity_bytes_)).c_str());
  }
  const std::span<std::byte> record = store_.record_.bytes();
  const int64_t first = stripes_ * geometry_.lanes;
  checksums_.resize(first + geometry_.lanes);
  for (int64_t lane = 0; lane < geometry_.lanes; ++lane) {
    std::memcpy(&record[lane * geometry_.slot_bytes()], blocks[lane], geometry_.block_bytes);
    checksums_[first + lane] = ChecksumOf(first + lane, blocks[lane]);
  }
  std::memcpy(&record[geometry_.lanes * geometry_.slot_bytes()], &checksums_[first],
              geometry_.lanes * sizeof(uint64_t));
  const IoRequest request = {stripes_ * geometry_.record_bytes(), record};
  try {
    file_->StartWrites({&request, 1});
    file_->Wait();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kDoesNotFit) ThrowFull(error.what());
    throw;
  }
  CountStripe();
}

void StripeFile::ThrowFull(const char* reason) const {
  const int64_t missing = std::max<int64_t>(1, expected_stripes_ - stripes_);
  std::string message = fmt::format(
      "the KV needs {} more in {}: {}\n  free some space, or point cache.dir at another disk",
      FormatBytes(missing * geometry_.record_bytes()), store_.dir_.string(), reason);
  if (name_ && stripes_ > 0) {
    message += fmt::format("\n  the {} tokens read so far are kept, and a rerun goes on from there",
                           stripes_ * geometry_.block_tokens);
  }
  throw Error(ErrorCode::kDoesNotFit, message);
}

void StripeFile::QueueRead(int64_t block, std::byte* slot) {
  const int64_t offset = block / geometry_.lanes * geometry_.record_bytes() +
                         block % geometry_.lanes * geometry_.slot_bytes();
  read_blocks_.push_back(block);
  reads_.push_back({offset, {slot, static_cast<size_t>(geometry_.slot_bytes())}});
}

void StripeFile::StartReads() { file_->StartReads(reads_); }

void StripeFile::FinishReads() {
  file_->Wait();
  for (size_t i = 0; i < reads_.size(); ++i) {
    if (ChecksumOf(read_blocks_[i], reads_[i].bytes.data()) == checksums_[read_blocks_[i]])
      continue;
    throw Error(ErrorCode::kIo,
                fmt::format("the block at byte {} of {} is not what was written there; check the "
                            "drive, or point cache.dir at another",
                            reads_[i].offset, lock_.path().string()));
  }
  reads_.clear();
  read_blocks_.clear();
}

void StripeFile::AbandonReads() {
  reads_.clear();
  read_blocks_.clear();
  file_->Wait();
}

DiskStore::DiskStore(Device& host, const Geometry& geometry, fs::path dir, Opener open,
                     NoticeFn notice)
    : host_(host),
      geometry_(geometry),
      dir_(std::move(dir)),
      open_(std::move(open)),
      notice_(std::move(notice)) {}

int64_t DiskStore::AvailableBytes(const fs::path& dir) {
  int64_t bytes = 0;
  try {
    bytes = FreeDiskBytes(dir);
  } catch (const Error&) {
    return 0;  // Only a text that needs the disk is refused for it.
  }
  for (const Listed& file : ListFiles(dir)) bytes += file.bytes;
  return bytes;
}

void DiskStore::Prepare() {
  CreatePrivateDirectories(dir_);
  if (record_.data() != nullptr) return;
  record_ = Buffer(host_, geometry_.record_bytes(), "the disk's staging buffer");
  std::memset(record_.data(), 0, record_.size());  // The padding is written too.
}

std::unique_ptr<StripeFile> DiskStore::OpenNamed(uint64_t name, int64_t stripes) {
  Prepare();
  File lock = File::OpenToUpdate(PathOf(dir_, name));
  std::unique_ptr<StripeFile> file;
  if (lock.TryLock()) {
    RemoveLeftovers(stripes * geometry_.record_bytes() - lock.Size());
    file.reset(new StripeFile(*this, std::move(lock), name));
  } else {
    // Another context or process has the same text open.
    RemoveLeftovers(stripes * geometry_.record_bytes());
    file = OpenScratch();
  }
  file->expected_stripes_ = stripes;
  return file;
}

std::unique_ptr<StripeFile> DiskStore::OpenScratch() {
  Prepare();
  std::random_device random;
  File lock = File::OpenToUpdate(PathOf(dir_, uint64_t{random()} << 32 | random()));
  lock.TryLock();
  return std::unique_ptr<StripeFile>(new StripeFile(*this, std::move(lock), std::nullopt));
}

void DiskStore::RemoveLeftovers(int64_t needed_bytes) {
  const std::vector<Listed> files = ListFiles(dir_);
  int64_t excess = needed_bytes - capacity_bytes_;
  for (const Listed& file : files) excess += file.bytes;
  for (const Listed& file : files) {
    const bool old = fs::file_time_type::clock::now() - file.written > kLeftoverLifetime;
    if (excess <= 0 && !old) break;
    File lock = File::OpenToUpdate(file.path);
    if (!lock.TryLock()) continue;
    Remove(file.path);
    excess -= file.bytes;
    notice_(fmt::format("removed {}, {} left by an unfinished read", file.path.string(),
                        FormatBytes(file.bytes)));
  }
}

}  // namespace longhaul
