// Reading, opening and refreshing contexts by name. Each is prepared, then prefilled by the caller,
// and then committed.
#pragma once

#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/contexts/catalog.h"
#include "engine/contexts/store.h"
#include "engine/documents/document.h"

namespace longhaul {

// What has to be prefilled under a name.
struct NamedRead {
  std::string name;
  Document document;
  Manifest manifest;
  bool replaces = false;  // The name is to get this text. Otherwise it has it already.
  // If set, the name must still have the text of this checksum by then.
  std::optional<uint64_t> expected_checksum;
  int64_t spare_bytes = 0;  // That committing needs in the folder.

  std::optional<std::time_t> date() const {
    return manifest.date != 0 ? std::optional<std::time_t>(manifest.date) : std::nullopt;
  }
};

// What its prefill has saved.
struct SavedText {
  std::string_view text;
  std::time_t date = 0;
  int64_t tokens = 0;
  Pins pins;
  std::optional<double> tokens_per_s;  // Unless most of it was there already.
};

// `paths` are where the document came from.
NamedRead PrepareRead(Store& store, const std::string& name, Document document,
                      const std::vector<std::filesystem::path>& paths);

// With `refresh`, as its files are now. Otherwise as it was saved, with a notice if they have
// changed.
NamedRead PrepareOpen(Store& store, const std::string& name, bool refresh);

// Its document isn't used. True if the KV of the name's old text was removed, which takes any
// search index that the two texts shared.
bool Commit(Store& store, NamedRead read, const SavedText& saved);

// Refuses a name that is bad, or can't be kept. It is quick, unlike loading a folder.
void RequireNaming(Store& store, const std::string& name);

struct NamedText {
  Document document;
  std::optional<std::time_t> date;  // As for Prompter.
};

// As it was saved, without a look at its files.
NamedText LoadNamedText(Store& store, const std::string& name);

struct NamedVersion {
  uint64_t id = 0;  // It changes whenever that text does.
  int64_t text_bytes = 0;
};

// Without loading the text.
NamedVersion VersionOfNamed(Store& store, const std::string& name);

}  // namespace longhaul
