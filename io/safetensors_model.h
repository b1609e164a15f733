#pragma once

#include <memory>
#include <string>

#include "io/file_source.h"
#include "io/model_files.h"

namespace longhaul {

// A model whose weights are in one safetensors file, or in shards with an index.
std::unique_ptr<ModelFiles> OpenSafetensorsModel(std::string name,
                                                 std::unique_ptr<FileSource> source);

}  // namespace longhaul
