// The records of a file that is JSON Lines, or one JSON array. Only one is in memory at a time,
// since a file may have gigabytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace longhaul::bench {

// `text` is not yet parsed. `name` is for messages: "line 3 of FILE" or "item 3 of FILE".
using RecordFn = std::function<void(const std::string& text, const std::string& name)>;

// Visits the first `limit` records, or all if that is 0. A file with none is kBadInput.
void ForEachRecord(const std::filesystem::path& path, int64_t limit, const RecordFn& visit);

}  // namespace longhaul::bench
