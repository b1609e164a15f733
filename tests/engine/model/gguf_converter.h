// Makes a GGUF file of a tiny model, with the keys and tensors that llama.cpp's converter gives.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tests/support/gguf_writer.h"

namespace longhaul::testing {

GgufFile ConvertToGguf(const std::filesystem::path& folder);

// `splitter` is tokenizer.ggml.pre, or empty for SentencePiece.
void AddTokenizer(const nlohmann::json& tokenizer, const std::string& splitter, GgufFile& file);

}  // namespace longhaul::testing
