#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "io/model_files.h"

namespace longhaul {

// Presents the parts of a GGUF file as the Hugging Face folder that it was converted from: the same
// tensor names and order of rows, a config.json, a tokenizer.json and a tokenizer_config.json. So
// one set of checks and one loader serve both formats.
std::unique_ptr<ModelFiles> OpenGgufModel(std::string name,
                                          std::span<const std::filesystem::path> parts,
                                          const NoticeFn& notice = {});

}  // namespace longhaul
