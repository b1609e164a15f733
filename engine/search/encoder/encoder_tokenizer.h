// The WordPiece and Unigram tokenizers that a tokenizer.json describes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/search/encoder/pieces.h"

namespace longhaul {

struct EncoderInput {
  std::vector<int32_t> ids;
  std::vector<int32_t> types;  // Of each token: 1 may mark the second text of a pair.
};

// Any number of threads may use one.
class EncoderTokenizer {
 public:
  // `text` is the JSON, and `name` is for messages. Throws kBadInput.
  EncoderTokenizer(std::string_view text, std::string_view name);

  // While it is made, for a vocabulary of this size. It keeps about a quarter of that.
  static int64_t PeakBytes(int64_t vocab);

  // One text or a pair, among the model's special tokens. To fit, the longer loses its end.
  EncoderInput Encode(std::string_view first, std::optional<std::string_view> second,
                      int64_t most_tokens) const;

  // A special token, or the place of a text.
  struct Slot {
    int32_t id = 0;
    int32_t type = 0;
    std::optional<int> text;
  };

 private:
  std::unique_ptr<Pieces> pieces_;
  std::vector<Slot> single_;
  std::vector<Slot> pair_;
};

}  // namespace longhaul
