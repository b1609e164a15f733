// Tells the user what a prefill finds on the disk, and what it leaves there.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/serving/input.h"
#include "engine/serving/prefix.h"

namespace longhaul {

// For a text of which only `saved` tokens were found. `earlier` is the last read of the same files.
void NoticeWhatIsSaved(const Model& model, const Input& input, const std::optional<Run>& earlier,
                       int64_t saved, int64_t total);

// For the tokens that were prefilled before, but not kept as exact attention needs them.
void NoticeEveryHead(const Model& model, int64_t tokens);
// For a text that Store::KeepsWindows.
void NoticeKeptWindows(const Model& model);

void NoticeLargeSave(const Model& model, const Prefix& prefix);

}  // namespace longhaul
