// The BPE tokenizers that Hugging Face's tokenizer.json describes. docs/text.md lists what is read.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/common/byte_range.h"

namespace longhaul {

struct TokenizerSpec;

struct Encoding {
  std::vector<int32_t> ids;
  // Each token's first byte in the input, non-decreasing. Where a normaliser changed the text, it
  // is the start of what was changed: a character, with any marks on it.
  std::vector<uint32_t> starts;
  // Bytes that the vocabulary cannot spell, which were left out or became its unknown token. The
  // caller owes the user a notice.
  int64_t dropped_bytes = 0;
};

// The first token that starts at or after `byte`.
inline int64_t TokenAt(const Encoding& encoding, int64_t byte) {
  return std::ranges::lower_bound(encoding.starts, byte, std::less<int64_t>()) -
         encoding.starts.begin();
}

// The last that starts at or before it.
inline int64_t TokenOver(const Encoding& encoding, int64_t byte) {
  return TokenAt(encoding, byte + 1) - 1;
}

// Control tokens are the special added tokens, and the other added tokens that are markup, such as
// <think> or [INST]. No text that a user wrote becomes one.
//
// Whatever the text, encoding takes about kBytesPerByte times its size at most, with its result.
//
// Const methods may be called from any number of threads. Bad input throws Error (kBadInput).
class Tokenizer {
 public:
  static constexpr int64_t kBytesPerByte = 13;
  static constexpr int64_t kMostJsonBytes = 256 << 20;

  // `name` is for error messages.
  static Tokenizer FromJson(std::string_view json, std::string_view name);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // A user's raw text, between the tokens that the post-processor adds (usually a BOS).
  Encoding EncodeText(std::string_view text) const;

  // The same for a prompt that its sender has rendered, so control tokens match anywhere. If it
  // starts with those that would be added, they aren't.
  Encoding EncodeRendered(std::string_view text) const;

  // A rendered chat template. Control tokens match only outside the sorted ranges `literal`, and
  // nothing is added. The ranges have no other effect, so merges cross their edges.
  Encoding EncodePrompt(std::string_view rendered, std::span<const ByteRange> literal) const;

  // A user's text, with nothing added.
  Encoding EncodeBare(std::string_view text) const {
    const ByteRange all = {0, std::ssize(text)};
    return EncodePrompt(text, {&all, 1});
  }

  // The text of `ids`, special tokens included. Bytes that are not UTF-8 become U+FFFD.
  std::string Decode(std::span<const int32_t> ids) const;

  // The highest id plus one.
  int64_t size() const;
  // `token` is spelt as in tokenizer.json.
  std::optional<int32_t> Find(std::string_view token) const;
  bool IsControl(int32_t id) const;
  bool IsSpecial(int32_t id) const;

  // The bytes that a token stands for in the middle of a text. Empty for an id with no token.
  std::string TokenBytes(int32_t id) const;
  // Whether the decoder removes a space from the start of a text.
  bool strips_leading_space() const;

 private:
  explicit Tokenizer(std::unique_ptr<const TokenizerSpec> spec);

  std::unique_ptr<const TokenizerSpec> spec_;
};

}  // namespace longhaul
