#include "engine/attention/copy_heads.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <string>

#include "io/checksum.h"
#include "io/file.h"

namespace longhaul {
namespace {

// One token in eight is scored, which ranks heads well and keeps few keys.
constexpr int64_t kStride = 8;
constexpr int64_t kPhase = 4;

// The score of a query and a key `distance` positions before it, both unrotated.
double Score(const HeadShape& shape, const float* query, const float* key, int64_t distance) {
  const int64_t pairs = shape.rope.pairs();
  double sum = 0;
  for (int64_t i = 0; i < pairs; ++i) {
    const double angle = shape.rope.frequencies()[i] * static_cast<double>(distance);
    sum += (query[i] * key[i] + query[pairs + i] * key[pairs + i]) * std::cos(angle) +
           (query[i] * key[pairs + i] - query[pairs + i] * key[i]) * std::sin(angle);
  }
  return sum * shape.scale;
}

std::string Encode(std::span<const float> scores) {
  const uint64_t checksum = Checksum(std::as_bytes(scores));
  return std::string(reinterpret_cast<const char*>(scores.data()), scores.size_bytes()) +
         std::string(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

}  // namespace

CopyProbe::CopyProbe(const HeadShape& shape, std::span<const LayerLanes> lanes, int64_t length)
    : shape_(shape),
      lanes_(lanes),
      length_(length),
      samples_(length / kStride),
      keys_(HostBytes(shape_, std::ssize(lanes), length) / sizeof(float)),
      shares_(lanes.size() * shape_.heads),
      queries_(shape_.heads * shape_.head_dim),
      log_sums_(shape_.heads) {}

int64_t CopyProbe::HostBytes(const HeadShape& shape, int64_t layers, int64_t length) {
  return layers * (length / kStride) * 2 * shape.kv_heads * shape.head_dim * int64_t{sizeof(float)};
}

std::vector<int32_t> CopyProbe::Tokens(const Tokenizer& tokenizer, int64_t vocab) const {
  std::mt19937 random(1);
  std::vector<int32_t> tokens(2 * length_);
  for (int64_t i = 0; i < length_; ++i) {
    // Bounded, since a tokenizer may have nothing but control tokens.
    for (int tries = 0; tries == 0 || (tries < 16 && tokenizer.IsControl(tokens[i])); ++tries) {
      tokens[i] = tokens[length_ + i] = static_cast<int32_t>(random() % vocab);
    }
  }
  return tokens;
}

bool CopyProbe::Watches(int64_t layer) const {
  const HeadShape& own = lanes_[layer].shape;
  return own.stores && own.kv_heads == shape_.kv_heads && own.head_dim == shape_.head_dim;
}

void CopyProbe::Observe(Device& device, int64_t layer, int64_t position, int64_t rows,
                        const float* projections, const float* log_sums) {
  if (!Watches(layer)) return;
  const int64_t dim = shape_.head_dim;
  const int64_t key_floats = shape_.kv_heads * dim;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t offset = (position + row) % length_;
    const int64_t sample = offset / kStride;
    const int64_t which = offset % kStride - kPhase;  // 0 for a twin, 1 for a successor.
    if (sample >= samples_ || which < 0 || which > 1) continue;
    float* keys = &keys_[(layer * samples_ + sample) * 2 * key_floats];
    const float* heads = projections + row * shape_.row_floats();
    if (position + row < length_) {
      device.CopyOut(keys + which * key_floats, heads + shape_.heads * dim, key_floats * 4);
    } else if (which == 0) {
      device.CopyOut(queries_.data(), heads, shape_.heads * dim * 4);
      device.CopyOut(log_sums_.data(), log_sums + row * shape_.heads, shape_.heads * 4);
      for (int64_t head = 0; head < shape_.heads; ++head) {
        for (const int64_t target : {0, 1}) {
          const float* key = keys + target * key_floats + head / shape_.group() * dim;
          shares_[layer * shape_.heads + head] +=
              std::exp(Score(lanes_[layer].shape, &queries_[head * dim], key, length_ - target) -
                       log_sums_[head]);
        }
      }
    }
  }
}

std::vector<float> CopyProbe::Scores() const {
  std::vector<float> scores;
  for (int64_t layer = 0; layer < std::ssize(lanes_); ++layer) {
    const LayerLanes& lanes = lanes_[layer];
    scores.resize(std::max(std::ssize(scores), lanes.first + lanes.count));
    for (int64_t head = 0; Watches(layer) && head < shape_.heads; ++head) {
      const double share = shares_[layer * shape_.heads + head] / static_cast<double>(samples_);
      float& best = scores[lanes.first + head / shape_.group()];
      best = std::max(best, static_cast<float>(share));
    }
  }
  return scores;
}

std::vector<bool> BestLanes(std::span<const float> scores, int64_t count) {
  std::vector<int64_t> order(scores.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
  std::vector<bool> best(scores.size());
  for (int64_t i = 0; i < count; ++i) best[order[i]] = true;
  return best;
}

std::optional<std::vector<float>> LoadCopyScores(const std::filesystem::path& path, int64_t lanes) {
  std::string bytes;
  try {
    bytes = ReadFile(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  std::vector<float> scores(lanes);
  std::memcpy(scores.data(), bytes.data(), std::min(bytes.size(), lanes * sizeof(float)));
  if (bytes != Encode(scores)) return std::nullopt;
  return scores;
}

void SaveCopyScores(const std::filesystem::path& path, std::span<const float> scores) {
  CreatePrivateDirectories(path.parent_path());
  WriteFileAtomically(path, Encode(scores), File::kPrivateMode);
}

}  // namespace longhaul
