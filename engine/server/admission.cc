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
// So does the largest grammar, which a small schema can make.
constexpr int64_t kBodyBytesPerGrammar = 384 << 10;

// `bound` is for answers that have no limit.
int64_t LogprobsOf(const Order& order, int64_t bound) {
  int64_t count = 0;
  for (const Call& call : order.calls) {
    const Options& options = call.options;
    if (!order.logprobs || !options.sampling) continue;
    const int64_t limit = options.sampling->max_tokens;
    const int64_t tokens = (limit == SamplingSettings::kAutoCount ? bound : limit) +
                           (options.prompt_logprobs ? std::ssize(call.tokens) : 0);
    count += std::min<int64_t>(tokens, 1 << 30) * (1 + options.top_logprobs) * call.replies;
  }
  return count;
}

// Shortens answers that have no limit, until their log-probabilities take a small part of the room.
int64_t Bound(Order& order, int64_t room_bytes) {
  int64_t bound = SamplingSettings::kServiceTokens;
  while (bound > SamplingSettings::kEngineTokens &&
         LogprobsOf(order, bound) * kBodyBytesPerLogprob > room_bytes / 8) {
    bound /= 2;
  }
  for (Call& call : order.calls) {
    std::optional<SamplingSettings>& sampling = call.options.sampling;
    if (bound < SamplingSettings::kServiceTokens && sampling &&
        sampling->max_tokens == SamplingSettings::kAutoCount) {
      sampling->max_tokens = bound;
    }
  }
  return bound;
}

bool MayHaveGrammar(const Call& call) { return call.options.has_format() || call.tools.size() > 2; }

// Each answer has a few copies of its stop strings and its biases, and one of its schema.
int64_t CopiedBytes(const Call& call) {
  if (!call.options.sampling) return 0;
  int64_t bytes = 48 * std::ssize(call.options.sampling->logit_bias) +
                  std::ssize(call.options.json_schema) + std::ssize(call.options.regex);
  for (const std::string& stop : call.options.sampling->stop) bytes += std::ssize(stop);
  return 4 * bytes / kBytesPerBodyByte;
}

}  // namespace

int64_t Room::Bytes(const ServerSettings& settings) {
  return kBytesPerBodyByte * (settings.body_mib << 20) + kBytesPerConnection * settings.connections;
}

std::shared_ptr<Lease> Room::Share(const ContextCopy& copy) {
  const std::lock_guard lock(mutex_);
  std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<Lease> lease = copies_[copy.id].lock()) return lease;
  auto lease = std::make_shared<Lease>(body_bytes);
  if (!lease->GrowTo(copy.bytes)) return nullptr;
  copies_[copy.id] = lease;
  return lease;
}

int64_t Admission::left() const { return room_.body_bytes.total() + kFreeBodyBytes - held_; }

void Admission::ThrowBusy() const {
  throw Failure(429, fmt::format("other requests hold the {} MiB that server.body_mib allows",
                                 model_.config.server.body_mib));
}

void Admission::Hold(int64_t body_bytes) {
  if (!bytes_.GrowTo(body_bytes - kFreeBodyBytes)) ThrowBusy();
  held_ = std::max(held_, body_bytes);
}

void Admission::HoldParsing(int64_t memory_bytes) {
  const int64_t bytes = memory_bytes / kBytesPerBodyByte;
  if (bytes - held_ > left()) {
    throw Failure(413, fmt::format("the body has so many values that it counts as {} bytes, and "
                                   "server.body_mib allows {} MiB",
                                   bytes, model_.config.server.body_mib));
  }
  Hold(bytes);
}

void Admission::HoldText(std::span<const int32_t> tokens, int64_t copies) {
  int64_t bytes = 0;
  for (const int32_t token : tokens) {
    // JSON spells a control character in six bytes, and a reply is copied as it grows.
    for (const char byte : model_.service.TokenBytes(token))
      bytes += static_cast<int8_t>(byte) >= ' ' ? 6 : 24;
    if (bytes * copies / kBytesPerBodyByte <= left()) continue;
    throw Failure(
        400, fmt::format("the reply would have more text than server.body_mib, at {} MiB, allows",
                         model_.config.server.body_mib));
  }
  Hold(held_ + bytes * copies / kBytesPerBodyByte);
}

void Admission::Unpack(const std::function<int64_t(int64_t most_bytes)>& unpack) {
  const int64_t most = std::min(room_.body_bytes.total() / 2, left() - kFreeBodyBytes);
  Lease scratch(room_.body_bytes);
  if (!scratch.GrowTo(most)) ThrowBusy();
  const int64_t bytes = unpack(most);
  scratch.ShrinkTo(0);
  if (bytes > left()) {
    throw Failure(
        413, fmt::format(
                 "with its files' text, the request is over the {} MiB that server.body_mib allows",
                 model_.config.server.body_mib));
  }
  Hold(held_ + bytes);
}

void Admission::Admit(Order& order, const std::function<void()>& wait) {
  const Call& first = order.calls.front();
  const ContextCopy copy = first.context.empty() ? ContextCopy() : model_.service.CopyFor(first);
  if (copy.bytes > std::min(left(), room_.body_bytes.total())) {
    throw Failure(400,
                  fmt::format("the request has {} bytes with its context, and server.body_mib "
                              "allows {} MiB",
                              held_ + copy.bytes, model_.config.server.body_mib),
                  "context");
  }
  const int64_t logprobs = LogprobsOf(order, Bound(order, room_.body_bytes.total()));
  const int64_t most = (left() - copy.bytes) / kBodyBytesPerLogprob;
  if (logprobs > most) {
    throw Failure(400, fmt::format("the reply could have {} log-probabilities, and server.body_mib "
                                   "allows {}; lower max_tokens",
                                   logprobs, most));
  }
  const int64_t answers = std::ssize(order.calls) * first.replies;
  const int64_t grammars = MayHaveGrammar(first) ? std::ssize(order.calls) : 0;
  if (grammars * kBodyBytesPerGrammar > left()) {
    throw Failure(400, fmt::format("server.body_mib has room for {} prompts with a grammar at once",
                                   left() / kBodyBytesPerGrammar));
  }
  Hold(held_ + logprobs * kBodyBytesPerLogprob + answers * CopiedBytes(first) +
       grammars * kBodyBytesPerGrammar);
  TakePlaces(answers);
  while (copy.bytes > 0 && (context_ = room_.Share(copy)) == nullptr) {
    if (held_ > kFreeBodyBytes) ThrowBusy();  // Or two might wait for each other.
    wait();
  }
}

void Admission::TakePlaces(int64_t answers) {
  if (places_.GrowTo(answers)) return;
  throw Failure(429, fmt::format("the queue is full, with up to {} answers (server.queue)",
                                 room_.places.total()));
}

void Admission::AdmitEncoding(int64_t memory_bytes) {
  if (memory_bytes / kBytesPerBodyByte > left()) {
    throw Failure(400,
                  fmt::format("the reply would be larger than server.body_mib, at {} MiB, allows",
                              model_.config.server.body_mib));
  }
  Hold(held_ + memory_bytes / kBytesPerBodyByte);
  TakePlaces(1);
}

void Admission::KeepReply(int64_t bytes) {
  static_assert(2 * kFreeReplyBytes / kBytesPerBodyByte <= kFreeBodyBytes);
  places_.ShrinkTo(0);
  context_.reset();
  // Sending may copy it once.
  bytes_.ShrinkTo(2 * bytes / kBytesPerBodyByte - kFreeBodyBytes);
}

}  // namespace longhaul::server
