#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "engine/text/byte_range.h"
#include "engine/text/tokenizer.h"

namespace longhaul {

struct PassageSearch {
  std::string_view prompt;
  const Encoding* encoding = nullptr;  // Of the prompt.
  ByteRange document;                  // In the prompt.
  std::string_view question;
  const Encoding* question_encoding = nullptr;
  // By stripe, from `first_voted`. The sink and the window are never voted on.
  std::span<const float> votes;
  int64_t first_voted = 0;
  int64_t block_tokens = 0;
  int64_t budget_tokens = 0;
  std::span<const ByteRange> retired;  // In the prompt, in order. No passage has any of them.
};

}  // namespace longhaul
