// The places in the queue and the memory that requests may have, and one request's share of them.
// Memory is counted in bytes of a body, each of which stands for several.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "engine/server/dialect.h"
#include "engine/server/quota.h"

namespace longhaul::server {

class Room {
 public:
  // The most memory that requests and their connections can take.
  static int64_t Bytes(const ServerSettings& settings);

  explicit Room(const ServerSettings& settings)
      : places(settings.queue), body_bytes(settings.body_mib << 20) {}

  // The lease that all users of a copy have together. Null if there is none, nor room for one.
  std::shared_ptr<Lease> Share(const ContextCopy& copy);

  Quota places;
  Quota body_bytes;

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Lease>> copies_;
};

// Its calls throw Failure: 400 or 413 for what could never be had, and 429 for what others hold.
class Admission {
 public:
  static constexpr size_t kFreeReplyBytes = 32 << 10;

  Admission(Room& room, const Model& model) : room_(room), model_(model) {}

  // As much of the body as has arrived.
  void HoldBody(int64_t bytes) { Hold(bytes); }
  // Before it is parsed, which takes that much memory.
  void HoldParsing(int64_t memory_bytes);
  // Before the text of these tokens is put in a reply so many times.
  void HoldText(std::span<const int32_t> tokens, int64_t copies);
  // Lends `unpack` room for a file's contents, and keeps as many bytes as that returns.
  void Unpack(const std::function<int64_t(int64_t most_bytes)>& unpack);
  // A request that holds no memory waits for room for its named context, by calling `wait`. One
  // with many log-probabilities and no limit to its answers gets one.
  void Admit(Order& order, const std::function<void()>& wait);
  // For a request to an encoder, whose reply takes so much memory.
  void AdmitEncoding(int64_t memory_bytes);
  // Keeps only what so much of a reply takes, which is nothing for kFreeReplyBytes.
  void KeepReply(int64_t bytes);

 private:
  int64_t left() const;
  void Hold(int64_t body_bytes);
  void TakePlaces(int64_t answers);
  [[noreturn]] void ThrowBusy() const;

  Room& room_;
  const Model& model_;
  int64_t held_ = 0;
  Lease places_{room_.places};
  Lease bytes_{room_.body_bytes};
  std::shared_ptr<Lease> context_;
};

}  // namespace longhaul::server
