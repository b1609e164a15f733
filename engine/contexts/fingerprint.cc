#include "engine/contexts/fingerprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "io/checksum.h"
#include "io/file.h"
#include "io/strings.h"

namespace longhaul {

namespace {

// Raise it with any change that alters the bits of KV or of the copy heads' scores.
constexpr int kArithmeticVersion = 1;

std::filesystem::path NotePath(const Setup& setup) {
  const std::string key =
      fmt::format("{} {} {}", setup.BackendName(), setup.config.model.weights, setup.ModelName());
  return setup.cache_dir / "weights" / fmt::format("{:016x}", TextChecksum(key));
}

// All that sets a model apart from a Llama with its first layer's RoPE, but for what the weights'
// checksum shows. It is empty if nothing does, since saved texts are found by these strings.
std::string Departures(const ModelSpec& spec) {
  std::string text;
  if (spec.embedding_scale != 1) text += fmt::format(" embedding {}", spec.embedding_scale);
  if (spec.logit_scale != 1) text += fmt::format(" logits {}", spec.logit_scale);
  if (spec.norm_offset != 0) text += fmt::format(" offset {}", spec.norm_offset);
  if (spec.rates_are_logs) text += " logs";
  for (int64_t i = 0; i < spec.layer_count(); ++i) {
    const auto& [attention, norms, mlp, recurrent, scaled] = spec.layers[i];
    if (attention.rope != spec.layers.front().attention.rope) {
      text += fmt::format(" {}:rope {} {}", i, fmt::join(attention.rope.frequencies, ","),
                          attention.rope.magnitude);
    }
    if (attention.scale) text += fmt::format(" {}:scale {}", i, *attention.scale);
    if (const QueryGrowth& growth = attention.query_growth; growth.beta != 0) {
      text += fmt::format(" {}:growth {} {}", i, growth.beta, growth.period_tokens);
    }
    if (norms.epsilon != spec.norm_epsilon) text += fmt::format(" {}:epsilon {}", i, norms.epsilon);
    if (norms.post) text += fmt::format(" {}:post", i);
    if (mlp.activation == Activation::kGeluTanh) text += fmt::format(" {}:gelu", i);
    if (mlp.experts.count > 0)
      text += fmt::format(" {}:experts {} {}", i, mlp.experts.active, mlp.experts.normalised);
    if (recurrent) {
      const DeltaShape& delta = recurrent->delta;
      text +=
          fmt::format(" {}:recurrent {} {} {}", i, delta.key_heads, delta.value_heads, delta.tiled);
    }
    if (attention.kv_source) text += fmt::format(" {}:source {}", i, *attention.kv_source);
    if (attention.value_norm) text += fmt::format(" {}:value_norm", i);
  }
  return text;
}

}  // namespace

uint64_t ModelFingerprint(const Setup& setup, uint64_t weights_checksum) {
  const ModelSpec& spec = setup.spec;
  const Retention& retention = setup.policy.retention;
  const RopeSpec& rope = spec.layers.front().attention.rope;
  // Blocks and sets decide the order of attention's sums, even where it is exact.
  return TextChecksum(fmt::format(
      "{} {} {} {} {} {} {} {} {} {} {} {}{}{}", kArithmeticVersion, setup.BackendName(),
      weights_checksum, spec.heads, spec.kv_heads, spec.norm_epsilon,
      fmt::join(spec.SlidingWindows(), ","), fmt::join(rope.frequencies, ","), rope.magnitude,
      setup.policy.block_tokens, retention.sink_stripes, retention.window_stripes,
      setup.shape.q8 ? " q8" : "", Departures(spec)));
}

std::vector<uint64_t> NameKv(const Setup& setup, uint64_t weights_checksum,
                             std::span<const int32_t> tokens, AttentionMode mode) {
  const AttentionPolicy& policy = setup.policy;
  std::string shaping =
      fmt::format("{} {}", ModelFingerprint(setup, weights_checksum), policy.exact_tokens);
  if (policy.first_chunk)
    shaping += fmt::format(" {} {} {}", policy.top_k, policy.copy_lanes, policy.carry);
  std::vector<uint64_t> names = NameStripes(tokens, policy.block_tokens, TextChecksum(shaping));
  const int64_t common = policy.exact_tokens / policy.block_tokens;
  if (mode == AttentionMode::kWhole && std::ssize(names) > common) {
    std::ranges::copy(NameStripes(tokens.subspan(common * policy.block_tokens), policy.block_tokens,
                                  ~names[common - 1]),
                      names.begin() + common);
  }
  return names;
}

bool KeepsWindows(const Setup& setup, uint64_t weights_checksum, const DiskStore& disk,
                  std::span<const int32_t> tokens) {
  const std::vector<uint64_t> names =
      NameKv(setup, weights_checksum, tokens, AttentionMode::kWindow);
  return disk.StripesOfVersion(1, names) * setup.policy.block_tokens > setup.policy.exact_tokens;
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
