// The places in the queue and the memory that requests may have, and one request's share of them.
#pragma once

#include <cstdint>

#include "engine/server/dialect.h"
#include "engine/server/quota.h"

namespace longhaul::server {

struct Room {
  // The most memory that requests and their connections can take.
  static int64_t Bytes(const ServerSettings& settings);

  explicit Room(const ServerSettings& settings)
      : places(settings.queue), body_bytes(settings.body_mib << 20) {}

  Quota places;
  Quota body_bytes;
};

// Its calls throw Failure: 400 for what could never be had, and 429 for what others hold.
class Admission {
 public:
  Admission(Room& room, const Model& model) : room_(room), model_(model) {}

  // As much of the body as has arrived.
  void HoldBody(int64_t bytes) { Hold(body_bytes_ = bytes); }
  void Admit(const Order& order);
  // Keeps only what the reply takes. It comes before that is sent, or the client's next request
  // could be refused on account of this one.
  void Finish(int64_t reply_bytes);

 private:
  void Hold(int64_t body_bytes);

  Room& room_;
  const Model& model_;
  int64_t body_bytes_ = 0;
  Lease places_{room_.places};
  Lease bytes_{room_.body_bytes};
};

}  // namespace longhaul::server
