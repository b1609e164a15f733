// A GGUF file keeps only one of the end tokens that its generation_config.json had, and converters
// often give the others the wrong type. So they are known by their text, under llama.cpp's rules.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "io/gguf.h"

namespace longhaul {

// The ids of those among `tokens` whose text says that they end an answer.
std::vector<int64_t> EndTokensByText(const GgufHeader& header,
                                     std::span<const std::string_view> tokens);

}  // namespace longhaul
