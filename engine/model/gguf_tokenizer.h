// The tokenizer that a GGUF file embeds, in the terms of Hugging Face's files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/gguf.h"

namespace longhaul {

// GgufDialect says what the flag means.
std::string GgufTokenizerJson(const GgufHeader& header, bool markers_strip_space);

// The chat template, and the special tokens that it may name.
std::string GgufTokenizerConfig(const GgufHeader& header);

// Whether the tokenizer splits words, and the file is too old to say how.
bool GgufLacksSplitter(const GgufHeader& header);

std::vector<int64_t> GgufEndTokens(const GgufHeader& header);

}  // namespace longhaul
