#include "engine/server/admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/server/failure.h"

namespace longhaul::server {

namespace {

// A body is copied as it is parsed, rendered and tokenised, to about this many times its size.
constexpr int64_t kBytesPerBodyByte = 16;
// A connection has its stack, its buffers, and a body this small, which so always gets through.
constexpr int64_t kFreeBodyBytes = 8 << 10;
constexpr int64_t kBytesPerConnection = (128 << 10) + kBytesPerBodyByte * kFreeBodyBytes;
// A log-probability of a reply counts as so many bytes of a body.
constexpr int64_t kBodyBytesPerLogprob = 16;

int64_t LogprobsOf(const Order& order) {
  int64_t count = 0;
  for (const Call& call : order.calls) {
    const Options& options = call.options;
    if (!order.logprobs || !options.sampling) continue;
    const int64_t tokens =
        options.sampling->max_tokens + (options.prompt_logprobs ? std::ssize(call.tokens) : 0);
    count += std::min<int64_t>(tokens, 1 << 30) * (1 + options.top_logprobs) * call.replies;
  }
  return count;
}

}  // namespace

int64_t Room::Bytes(const ServerSettings& settings) {
  return kBytesPerBodyByte * (settings.body_mib << 20) + kBytesPerConnection * settings.connections;
}

void Admission::Hold(int64_t body_bytes) {
  if (bytes_.GrowTo(body_bytes - kFreeBodyBytes)) return;
  throw Failure(429, fmt::format("other requests hold the {} MiB that server.body_mib allows",
                                 model_.config.server.body_mib));
}

void Admission::Admit(const Order& order) {
  int64_t text_bytes = body_bytes_;
  for (const Call& call : order.calls) {
    if (!call.context.empty()) text_bytes += model_.service.ContextBytes(call.context);
  }
  const int64_t allowed = room_.body_bytes.total() + kFreeBodyBytes;
  if (text_bytes > allowed) {
    throw Failure(400,
                  fmt::format("the request has {} bytes with its context, and server.body_mib "
                              "allows {} MiB",
                              text_bytes, model_.config.server.body_mib),
                  "context");
  }
  const int64_t logprobs = LogprobsOf(order);
  const int64_t most = (allowed - text_bytes) / kBodyBytesPerLogprob;
  if (logprobs > most) {
    throw Failure(
        400, fmt::format("the reply could have {} log-probabilities, and server.body_mib allows {}",
                         logprobs, most));
  }
  Hold(text_bytes + logprobs * kBodyBytesPerLogprob);
  if (places_.GrowTo(std::ssize(order.calls) * order.calls.front().replies)) return;
  throw Failure(429, fmt::format("the queue is full, with up to {} answers (server.queue)",
                                 room_.places.total()));
}

void Admission::Finish(int64_t reply_bytes) {
  places_.ShrinkTo(0);
  // Sending may copy it once.
  bytes_.ShrinkTo(2 * reply_bytes / kBytesPerBodyByte - kFreeBodyBytes);
}

}  // namespace longhaul::server
