#include "engine/contexts/fingerprint.h"

#include <fmt/format.h>

#include <string>

#include "io/checksum.h"
#include "io/file.h"
#include "io/strings.h"

namespace longhaul {

namespace {

// Raise it with any change that alters the bits of KV or of the copy heads' scores.
constexpr int kArithmeticVersion = 1;

std::filesystem::path NotePath(const Setup& setup) {
  const std::string key = fmt::format("{} {} {}", setup.backend().name(),
                                      setup.config.model.weights, setup.ModelName());
  return setup.cache_dir / "weights" / fmt::format("{:016x}", TextChecksum(key));
}

}  // namespace

uint64_t ModelFingerprint(const Setup& setup, uint64_t weights_checksum) {
  const ModelSpec& spec = setup.spec;
  const Retention& retention = setup.policy.retention;
  // Blocks and sets decide the order of attention's sums, even where it is exact.
  return TextChecksum(fmt::format(
      "{} {} {} {} {} {} {} {} {} {} {} {}{}", kArithmeticVersion, setup.backend().name(),
      weights_checksum, spec.heads, spec.kv_heads, spec.norm_epsilon,
      fmt::join(spec.sliding_window, ","), fmt::join(spec.rope_frequencies, ","),
      spec.rope_magnitude, setup.policy.block_tokens, retention.sink_stripes,
      retention.window_stripes, setup.shape.q8 ? " q8" : ""));
}

uint64_t KvFingerprint(const Setup& setup, uint64_t weights_checksum) {
  const AttentionPolicy& policy = setup.policy;
  std::string shaping =
      fmt::format("{} {}", ModelFingerprint(setup, weights_checksum), policy.exact_tokens);
  if (policy.first_chunk)
    shaping += fmt::format(" {} {} {}", policy.top_k, policy.copy_lanes, policy.carry);
  return TextChecksum(shaping);
}

std::optional<uint64_t> RecallWeightsChecksum(const Setup& setup) {
  try {
    return ParseNumber<uint64_t>(ReadFile(NotePath(setup), 32));
  } catch (const Error&) {
    return std::nullopt;
  }
}

void NoteWeightsChecksum(const Setup& setup, uint64_t weights_checksum) {
  CreatePrivateDirectories(NotePath(setup).parent_path());
  WriteFileAtomically(NotePath(setup), std::to_string(weights_checksum), File::kPrivateMode);
}

}  // namespace longhaul
