// Queues of device work that run as late as CUDA allows, in a random order that it allows.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <vector>

namespace gpusim {

struct Stream;

// The first `count` operations of a stream. One with no stream is always reached.
struct Point {
  bool reached() const;

  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
  int64_t chain = 0;  // as Control::longest_chain, of those that end here
};

struct Operation {
  std::function<void()> run;  // may be empty
  std::vector<Point> after;
};

struct Stream {
  bool is_default() const { return number < 0; }

  int64_t number = -1;
  bool blocking = true;  // is ordered with the default stream
  int device = 0;        // The default stream belongs to whichever is selected.
  bool destroyed = false;
  int64_t chain = 0;
  uint64_t done = 0;
  std::deque<Operation> queue;
};

class Streams {
 public:
  Streams() { Create(-1, true, 0); }

  Stream* Create(int64_t number, bool blocking, int device);
  Stream* default_stream() const { return streams_[0].get(); }
  // Null unless `handle` is a live stream.
  Stream* Find(const void* handle) const;

  // Gives the point just after the operation.
  Point Enqueue(Stream* stream, Operation operation);
  // Runs what `goal` needs, and perhaps other work. What an operation throws comes through.
  void RunUntil(const Point& goal, std::mt19937_64& random);
  void RunAll(int device, std::mt19937_64& random);

 private:
  std::vector<std::shared_ptr<Stream>> streams_;
  int64_t host_chain_ = 0;  // that the host has waited for
};

}  // namespace gpusim
