#include "io/async_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "io/check.h"
#include "io/file.h"
#include "io/io_queue.h"
#include "io/system.h"
#include "io/units.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

// Requests that follow one another in the file share a system call, up to this many.
constexpr int kMaxParts = 32;
// Attempts in a row that move nothing, before a transfer is given up.
constexpr int kMaxStalls = 1000;
// Stands in for an errno value when a read passes the end of the file.
constexpr int kEndOfFile = -1;

// io_uring gives the last two for requests whose submitting thread has since exited. A ring
// that has failed also cancels those that it can't finish.
bool IsTransient(int error_number) {
  return error_number == EINTR || error_number == EAGAIN || error_number == ECANCELED ||
         error_number == EFAULT;
}

bool SetDirect(const File& file, bool direct) {
  const int flags = fcntl(file.descriptor(), F_GETFL) & ~O_DIRECT;
  return fcntl(file.descriptor(), F_SETFL, flags | (direct ? O_DIRECT : 0)) == 0;
}

uint64_t FileSizeLimit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

// What is left of a transfer: bytes [offset, end) of the file, in parts [first_part, end_part).
struct Slot {
  bool is_write = false;
  bool started_direct = false;
  int stalls = 0;
  int64_t offset = 0;
  int64_t end = 0;
  int first_part = 0;
  int end_part = 0;
  std::array<iovec, kMaxParts> parts{};

  void Append(std::span<std::byte> bytes) {
    parts[end_part++] = {bytes.data(), bytes.size()};
    end += std::ssize(bytes);
  }

  void Advance(size_t bytes) {
    offset += static_cast<int64_t>(bytes);
    while (bytes >= parts[first_part].iov_len) bytes -= parts[first_part++].iov_len;
    iovec& part = parts[first_part];
    part = {static_cast<std::byte*>(part.iov_base) + bytes, part.iov_len - bytes};
  }
};

class QueuedFile final : public AsyncFile {
 public:
  QueuedFile(const fs::path& path, std::unique_ptr<IoQueue> queue, NoticeFn notice)
      : file_(File::OpenAsAllowed(path)),
        queue_(std::move(queue)),
        notice_(std::move(notice)),
        direct_(SetDirect(file_, true)) {
    outgoing_.reserve(kIoQueueDepth);
    for (int tag = 0; tag < kIoQueueDepth; ++tag) free_tags_.push_back(tag);
    if (IsRamBacked(path)) {
      Notify("is in RAM (tmpfs), so what is stored there uses memory; choose a folder on a disk");
    } else if (!direct_) {
      NotifyBuffered();
    }
  }
  QueuedFile(const QueuedFile&) = delete;
  QueuedFile& operator=(const QueuedFile&) = delete;

  ~QueuedFile() override {
    while (InFlight()) {
      for (const IoCompletion& completion : queue_->Collect()) free_tags_.push_back(completion.tag);
    }
  }

  void StartReads(std::span<const IoRequest> requests) override { Start(requests, false); }
  void StartWrites(std::span<const IoRequest> requests) override { Start(requests, true); }

  void Wait() override {
    const bool was_direct = direct_;
    const std::string_view old_method = method();
    while (InFlight()) {
      for (const IoCompletion& completion : queue_->Collect()) Complete(completion);
      Refill();
    }
    const Failure failure = std::exchange(failure_, {});
    if (was_direct && !direct_) NotifyBuffered();
    if (method() != old_method) {
      longhaul::Notify(notice_, "io_uring has failed; using threads for the disk instead");
    }
    if (failure.error_number != 0) throw Describe(failure);
  }

  std::string_view method() const override { return queue_->method(); }

 private:
  struct Pending {
    IoRequest request;
    bool is_write;
  };

  struct Failure {
    int error_number = 0;
    bool is_write = false;
    int64_t end = 0;
  };

  bool InFlight() const { return free_tags_.size() < kIoQueueDepth; }

  void Start(std::span<const IoRequest> requests, bool is_write) {
    for (const IoRequest& request : requests) {
      const auto address = reinterpret_cast<uintptr_t>(request.bytes.data());
      LONGHAUL_CHECK(request.offset >= 0);
      LONGHAUL_CHECK((request.offset | address | request.bytes.size()) % kIoAlignment == 0);
      if (request.bytes.empty()) continue;
      if (is_write) {
        const int64_t end = request.offset + std::ssize(request.bytes);
        wanted_size_bytes_ = std::max(wanted_size_bytes_, end);
        // The kernel's answer to a write past `ulimit -f` is a fatal signal.
        if (static_cast<uint64_t>(end) > size_limit_bytes_) Fail({EFBIG, true, end});
      }
      backlog_.push_back({request, is_write});
    }
    Refill();
  }

  // Moves the backlog into free slots, and submits them along with the retries.
  void Refill() {
    if (failure_.error_number != 0) next_ = backlog_.size();
    while (next_ < backlog_.size() && !free_tags_.empty()) {
      const int tag = free_tags_.back();
      free_tags_.pop_back();
      FillFromBacklog(slots_[tag]);
      Send(tag);
    }
    if (next_ == backlog_.size()) {
      backlog_.clear();
      next_ = 0;
    }
    if (!outgoing_.empty()) queue_->Submit(outgoing_);
    outgoing_.clear();
  }

  void FillFromBacklog(Slot& slot) {
    slot.is_write = backlog_[next_].is_write;
    slot.offset = slot.end = backlog_[next_].request.offset;
    slot.stalls = slot.first_part = slot.end_part = 0;
    while (next_ < backlog_.size() && slot.end_part < kMaxParts &&
           backlog_[next_].is_write == slot.is_write &&
           backlog_[next_].request.offset == slot.end) {
      slot.Append(backlog_[next_++].request.bytes);
    }
  }

  void Send(int tag) {
    Slot& slot = slots_[tag];
    slot.started_direct = direct_;
    outgoing_.push_back({tag, file_.descriptor(), slot.is_write, slot.offset,
                         std::span(slot.parts).first(slot.end_part).subspan(slot.first_part)});
  }

  void Complete(const IoCompletion& completion) {
    Slot& slot = slots_[completion.tag];
    if (completion.result != slot.end - slot.offset && failure_.error_number == 0) {
      const int error_number = PrepareRetry(slot, completion.result);
      if (error_number == 0) return Send(completion.tag);
      Fail({error_number, slot.is_write, slot.end});
    }
    free_tags_.push_back(completion.tag);
  }

  // Readies an unfinished transfer for another attempt and returns 0, or returns why it can't be.
  int PrepareRetry(Slot& slot, int64_t result) {
    if (result == -EINVAL && slot.started_direct) {
      // Some file systems accept O_DIRECT and refuse only when it is used.
      if (direct_ && !SetDirect(file_, false)) return EINVAL;
      direct_ = false;
      return 0;
    }
    if (result < 0) {
      const int error_number = static_cast<int>(-result);
      return IsTransient(error_number) && ++slot.stalls < kMaxStalls ? 0 : error_number;
    }
    // Direct I/O can resume only at an aligned offset.
    const int64_t moved = direct_ ? result - result % kIoAlignment : result;
    if (moved > 0) {
      slot.Advance(moved);
      slot.stalls = 0;
      return 0;
    }
    if (slot.is_write) return ++slot.stalls < kMaxStalls ? 0 : EIO;
    return result > 0 && ++slot.stalls < kMaxStalls ? 0 : kEndOfFile;
  }

  void Fail(const Failure& failure) {
    if (failure_.error_number == 0) failure_ = failure;
  }

  Error Describe(const Failure& failure) const {
    if (failure.error_number == kEndOfFile) {
      return {ErrorCode::kIo, fmt::format("cannot read {}: the file ends before byte {}",
                                          file_.path().string(), failure.end)};
    }
    const Error error =
        FileError(failure.error_number, failure.is_write ? "write" : "read", file_.path());
    if (error.code() != ErrorCode::kDoesNotFit) return {ErrorCode::kIo, error.what()};
    return {ErrorCode::kDoesNotFit,
            fmt::format("{}\n  the file needs {}, and holds {}", error.what(),
                        FormatBytes(wanted_size_bytes_), FormatBytes(file_.Size()))};
  }

  void NotifyBuffered() const {
    Notify("does not allow direct I/O; going through the system's page cache instead");
  }

  void Notify(std::string_view about_folder) const {
    const fs::path folder = file_.path().has_parent_path() ? file_.path().parent_path() : ".";
    longhaul::Notify(notice_, fmt::format("{} {}", folder.string(), about_folder));
  }

  File file_;
  std::unique_ptr<IoQueue> queue_;
  NoticeFn notice_;
  bool direct_;
  const uint64_t size_limit_bytes_ = FileSizeLimit();
  int64_t wanted_size_bytes_ = 0;

  std::vector<Pending> backlog_;  // Those from next_ on have no slot yet.
  size_t next_ = 0;
  std::array<Slot, kIoQueueDepth> slots_;  // Indexed by tag.
  std::vector<int> free_tags_;
  std::vector<IoTransfer> outgoing_;
  Failure failure_;  // The first since the last Wait.
};

std::unique_ptr<IoQueue> MakeQueue(IoMethod method, const NoticeFn& notice) {
  if (method == IoMethod::kThreads) return MakeThreadQueue();
  try {
    return MakeUringQueue();
  } catch (const Error& error) {
    if (method == IoMethod::kUring) {
      throw Error(error.code(),
                  fmt::format("{}\n  this would work: --set cache.io=threads", error.what()));
    }
    Notify(notice, fmt::format("{}; using threads for the disk instead", error.what()));
    return MakeThreadQueue();
  }
}

}  // namespace

std::unique_ptr<AsyncFile> OpenAsyncFile(const fs::path& path, std::unique_ptr<IoQueue> queue,
                                         const NoticeFn& notice) {
  return std::make_unique<QueuedFile>(path, std::move(queue), notice);
}

std::unique_ptr<AsyncFile> OpenAsyncFile(const fs::path& path, IoMethod method,
                                         const NoticeFn& notice) {
  return OpenAsyncFile(path, MakeQueue(method, notice), notice);
}

}  // namespace longhaul
