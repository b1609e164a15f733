// A model's files and its tokenizer, for those that need no more of it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/common/reporter.h"
#include "engine/tokenizer/tokenizer.h"
#include "io/model_files.h"
#include "longhaul/config.h"

namespace longhaul {

// Validates the settings, and opens the model that they name. Downloads report to `reporter`.
std::unique_ptr<ModelFiles> OpenModel(const Config& config, Reporter& reporter);

Tokenizer LoadTokenizer(ModelFiles& files);
std::optional<Tokenizer> LoadTokenizerIfAny(ModelFiles& files);

// Gives the notice that is owed when a tokenizer could not spell all of a text.
void NoticeDroppedBytes(const Encoding& encoding, Reporter& reporter);

// The id or the path, such that it names the model from any working folder.
std::string ModelNameOf(const std::string& path);

}  // namespace longhaul
