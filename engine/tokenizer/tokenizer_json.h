#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "engine/tokenizer/string_table.h"
#include "engine/tokenizer/vocabulary.h"

namespace longhaul {

// Parses a tokenizer.json. model.vocab and model.merges, which are nearly all of it and would take
// ten times their size as a tree, go straight to `vocabulary` and `merges` (left, right, left, ...)
// and are left empty in the result. Throws Error (kBadInput).
nlohmann::json ParseTokenizerJson(std::string_view text, Vocabulary& vocabulary,
                                  StringList& merges);

}  // namespace longhaul
