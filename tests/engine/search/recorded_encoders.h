// What `transformers` gives for some encoders. tests/engine/model/record_encoders.py records it.
#pragma once

#include <filesystem>
#include <string>

#include "engine/search/encoder/encoder.h"

namespace longhaul::testing {

// Writes a tiny one into `dir`, and gives that.
std::filesystem::path WriteTinyEncoder(const std::string& name, const std::filesystem::path& dir,
                                       DType type = DType::kF32);

// A published one's id.
std::string PublishedEncoder(const std::string& name);

// Both expect what was recorded under `name` of the model at `path`. The first needs no weights.
void ExpectRecordedTokens(const std::string& name, const std::string& path);
void ExpectRecordedValues(const std::string& name, const std::string& path,
                          const cpu::KernelTable& kernels, float tolerance);

}  // namespace longhaul::testing
