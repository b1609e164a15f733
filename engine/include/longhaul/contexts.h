// What a cache folder holds. These need only `config.cache.dir`, and no model.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "longhaul/config.h"
#include "longhaul/error.h"

namespace longhaul {

struct SavedContext {
  std::string name;  // Or, unless it is `named`, an id.
  bool named = false;
  std::vector<std::string> models;  // That it is kept for, the latest first.
  std::string source;               // Its paths, for people.
  int64_t tokens = 0;
  // For a named one, all that it uses, which it may share. For another, what it adds to the folder.
  int64_t bytes = 0;
  std::chrono::system_clock::time_point last_use;
};

// The named ones by name, then the others, the latest first.
std::vector<SavedContext> ListContexts(const Config& config);

// The model that a named context last kept KV for.
std::string ModelOfContext(const Config& config, const std::string& name);

// `config`, with what a named context was read with: its model, if `config` names none, and each
// setting that shaped that model's KV and that `config` leaves at its default.
Config ConfigOfContext(Config config, const std::string& name);

// By name or id. KV that another context has, or that a process is using, stays.
void RemoveContext(const Config& config, const std::string& name);
void RemoveUnnamedContexts(const Config& config);

}  // namespace longhaul
