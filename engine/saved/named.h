// Reading, opening and refreshing contexts by name. What gives a ReadContext is for the thread that
// runs the runtime, and the rest for any.
#pragma once

#include <ctime>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/decode/read_context.h"

namespace longhaul {

// `paths` are where the document came from.
std::unique_ptr<ReadContext> ReadNamed(Runtime& runtime, const std::string& name, Document document,
                                       const std::vector<std::filesystem::path>& paths);

// Refuses a name that is bad, or can't be kept. It is quick, unlike loading a folder.
void RequireNaming(Runtime& runtime, const std::string& name);

struct NamedText {
  Document document;
  std::optional<std::time_t> date;  // As for Prompter.
};

// As it was saved, without a look at its files.
NamedText LoadNamedText(Runtime& runtime, const std::string& name);

struct NamedVersion {
  uint64_t id = 0;  // It changes whenever that text does.
  int64_t text_bytes = 0;
};

// Without loading the text.
NamedVersion VersionOfNamed(Runtime& runtime, const std::string& name);

// With `refresh`, as its files are now. Otherwise as it was saved, with a notice if they have
// changed.
std::unique_ptr<ReadContext> OpenNamed(Runtime& runtime, const std::string& name, bool refresh);

}  // namespace longhaul
