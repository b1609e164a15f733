#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace longhaul::server {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int fd() const { return fd_; }

 private:
  int fd_;
};

// Wakes a poll() from another thread. It stays readable until it is silenced.
class Bell : public Descriptor {
 public:
  Bell() : Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (fd() < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  }

  void Ring() const { eventfd_write(fd(), 1); }
  void Silence() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }
};

}  // namespace longhaul::server
