#pragma once

#include <cstdint>
#include <string>

#include "engine/tokenizer/tokenizer.h"

namespace longhaul {

// Turns tokens into text as they are picked. Every piece is valid UTF-8: a character split over
// tokens comes whole with its last token, and bytes that can't be a character become U+FFFD.
// Special tokens and ids past the vocabulary give nothing.
class StreamDecoder {
 public:
  // `starts_text` is true for a chat answer, whose leading space some decoders strip, and false for
  // tokens that continue a prompt. The tokenizer must outlive the decoder.
  StreamDecoder(const Tokenizer& tokenizer, bool starts_text);

  std::string Push(int32_t id);
  // U+FFFD if the last character is unfinished.
  std::string Finish();

 private:
  const Tokenizer* tokenizer_;
  bool strip_space_;
  std::string pending_;  // The first bytes of a character.
};

}  // namespace longhaul
