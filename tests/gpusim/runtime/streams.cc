#include "tests/gpusim/runtime/streams.h"

#include <algorithm>

namespace gpusim {
namespace {

Point EndOf(const std::shared_ptr<Stream>& stream) {
  return {stream, stream->done + stream->queue.size(), stream->chain};
}

bool CanRun(const Stream& stream) {
  return !stream.queue.empty() && std::ranges::all_of(stream.queue.front().after, &Point::reached);
}

// A stream that can run, and without which `goal` can't be reached. Waits only point back in time,
// so there is one.
Stream* Needed(const Point& goal) {
  for (const Point& point : goal.stream->queue.front().after) {
    if (!point.reached()) return Needed(point);
  }
  return goal.stream.get();
}

}  // namespace

bool Point::reached() const { return stream == nullptr || stream->done >= count; }

Stream* Streams::Create(int64_t number, bool blocking, int device) {
  std::erase_if(streams_,
                [](const auto& stream) { return stream->destroyed && stream->queue.empty(); });
  return streams_.emplace_back(std::make_shared<Stream>(Stream{number, blocking, device})).get();
}

Stream* Streams::Find(const void* handle) const {
  for (const auto& stream : streams_) {
    if (stream.get() == handle && !stream->destroyed) return stream.get();
  }
  return nullptr;
}

Point Streams::Enqueue(Stream* stream, Operation operation) {
  Point end;
  for (const auto& other : streams_) {
    const bool ordered = stream == default_stream()
                             ? other->blocking
                             : stream->blocking && other.get() == default_stream();
    if (other.get() == stream) {
      end = EndOf(other);
    } else if (ordered && !other->queue.empty()) {
      operation.after.push_back(EndOf(other));
    }
  }
  end.chain = std::max(end.chain, host_chain_);
  for (const Point& point : operation.after) end.chain = std::max(end.chain, point.chain);
  stream->chain = end.chain += operation.run ? 1 : 0;
  stream->queue.push_back(std::move(operation));
  ++end.count;
  return end;
}

void Streams::RunUntil(const Point& goal, std::mt19937_64& random) {
  // A stream that lags shows a missing wait for its results. One that runs ahead shows a missing
  // wait before it overwrites. So each call draws how often any stream goes before a needed one.
  constexpr uint64_t kEighths[] = {0, 0, 2, 7};
  const uint64_t eagerness = kEighths[random() % std::size(kEighths)];
  host_chain_ = std::max(host_chain_, goal.chain);
  std::vector<Stream*> others;
  while (!goal.reached()) {
    Stream* next = Needed(goal);
    others.clear();
    for (const auto& stream : streams_) {
      if (stream.get() != next && CanRun(*stream)) others.push_back(stream.get());
    }
    if (!others.empty() && random() % 8 < eagerness) next = others[random() % others.size()];
    const Operation operation = std::move(next->queue.front());
    next->queue.pop_front();
    ++next->done;
    if (operation.run) operation.run();
  }
}

void Streams::RunAll(int device, std::mt19937_64& random) {
  std::vector<std::shared_ptr<Stream>> order = streams_;
  std::shuffle(order.begin(), order.end(), random);
  for (const auto& stream : order) {
    if (stream->is_default() || stream->device == device) RunUntil(EndOf(stream), random);
  }
}

}  // namespace gpusim
