#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace longhaul::bench {

// A peer's program. It is ended if it outlives this.
class Program {
 public:
  // Its standard output goes to `out`, a descriptor.
  Program(std::vector<std::string> words, int out);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  // Both throw if it has failed.
  void Wait();
  void RequireRunning();

 private:
  std::string name_;
  pid_t id_ = 0;  // 0 once it has ended.
};

}  // namespace longhaul::bench
