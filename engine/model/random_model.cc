#include "engine/model/random_model.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <string>

#include "io/mix.h"

namespace longhaul {
namespace {

constexpr const char* kTokenizer =
    R"({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []},
        "pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"}})";

class RandomModel final : public ModelFiles {
 public:
  explicit RandomModel(const RandomShape& shape) {
    config_ =
        fmt::format(R"({{"model_type": "llama", "torch_dtype": "bfloat16", "rope_theta": 500000,
            "max_position_embeddings": 131072, "num_hidden_layers": {}, "hidden_size": {},
            "intermediate_size": {}, "num_attention_heads": {}, "num_key_value_heads": {},
            "head_dim": {}, "vocab_size": {}}})",
                    shape.layers, shape.hidden, shape.intermediate, shape.heads, shape.kv_heads,
                    shape.head_dim, shape.vocab);
    const int64_t hidden = shape.hidden;
    Add("model.embed_tokens", {shape.vocab, hidden});
    Add("model.norm", {hidden});
    Add("lm_head", {shape.vocab, hidden});
    for (int64_t layer = 0; layer < shape.layers; ++layer) {
      const std::string at = fmt::format("model.layers.{}.", layer);
      Add(at + "input_layernorm", {hidden});
      Add(at + "self_attn.q_proj", {shape.heads * shape.head_dim, hidden});
      Add(at + "self_attn.k_proj", {shape.kv_heads * shape.head_dim, hidden});
      Add(at + "self_attn.v_proj", {shape.kv_heads * shape.head_dim, hidden});
      Add(at + "self_attn.o_proj", {hidden, shape.heads * shape.head_dim});
      Add(at + "post_attention_layernorm", {hidden});
      Add(at + "mlp.gate_proj", {shape.intermediate, hidden});
      Add(at + "mlp.up_proj", {shape.intermediate, hidden});
      Add(at + "mlp.down_proj", {hidden, shape.intermediate});
    }
  }

  const std::string& name() const override { return name_; }

  std::optional<std::filesystem::path> Find(const std::string& /*file*/) override {
    return std::nullopt;
  }

  std::optional<ModelText> Read(const std::string& file, int64_t /*most_bytes*/) override {
    if (file == "config.json") return ModelText{file, config_};
    if (file == "tokenizer.json") return ModelText{file, kTokenizer};
    return std::nullopt;
  }

  const TensorInfo* Tensor(const std::string& name) override {
    const auto found = tensors_.find(name);
    return found == tensors_.end() ? nullptr : &found->second;
  }

  std::vector<std::string> TensorNames() override {
    std::vector<std::string> names;
    names.reserve(tensors_.size());
    for (const auto& [name, tensor] : tensors_) names.push_back(name);
    return names;
  }

  // Four weights come from each hash, which keeps an 8B model to seconds. A matrix has random signs
  // and magnitudes of about 1 / sqrt(inputs), so activations keep their size. A norm is 1 to 1.25.
  void ReadTensor(const TensorInfo& tensor, int64_t offset_bytes,
                  std::span<std::byte> bytes) override {
    constexpr uint64_t kEach = 0x0001000100010001;
    const bool is_norm = tensor.shape.size() == 1;
    const uint64_t random_bits = kEach * (is_norm ? 0x001F : 0x807F);
    const float size = is_norm ? 1 : 1 / std::sqrt(static_cast<float>(tensor.shape.back()));
    const uint64_t exponent = kEach * (FloatToBf16(size) & 0x7F80);
    const auto start = static_cast<uint64_t>(tensor.offset + offset_bytes);
    for (size_t at = 0; at < bytes.size(); at += 8) {
      const uint64_t four = (Mix((start + at) * 0x9E3779B97F4A7C15) & random_bits) | exponent;
      std::memcpy(&bytes[at], &four, std::min<size_t>(8, bytes.size() - at));
    }
  }

 private:
  void Add(const std::string& name, const std::vector<int64_t>& shape) {
    const int64_t bytes = 2 * shape.front() * (shape.size() == 2 ? shape.back() : 1);
    tensors_[name + ".weight"] = {DType::kBf16, shape, {}, total_bytes_, bytes};
    total_bytes_ += bytes;
  }

  std::string name_ = "a model with random weights";
  std::string config_;
  std::map<std::string, TensorInfo> tensors_;
  int64_t total_bytes_ = 0;
};

}  // namespace

std::unique_ptr<ModelFiles> MakeRandomModel(const RandomShape& shape) {
  return std::make_unique<RandomModel>(shape);
}

std::vector<int32_t> RandomTokens(const RandomShape& shape, int64_t count) {
  std::mt19937 random(1);
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % shape.vocab);
  return tokens;
}

}  // namespace longhaul
