#include "engine/contexts/kept_settings.h"

#include <algorithm>

#include "cache/store_folder.h"
#include "engine/common/platform.h"
#include "engine/contexts/catalog.h"
#include "engine/model/open.h"
#include "engine/settings/table.h"
#include "io/strings.h"
#include "longhaul/contexts.h"

namespace longhaul {
namespace {

constexpr std::string_view kShapingKeys =
    " model.weights cache.kv attention.exact_tokens attention.block_tokens attention.sink_tokens"
    " attention.window_tokens attention.read attention.copy_heads attention.far_heads ";
// These too, if a document's tokens retrieve.
constexpr std::string_view kChunkKeys = " attention.top_k attention.carry ";

std::map<std::string, std::string> Shown(Config config, bool with_chunks) {
  std::map<std::string, std::string> values;
  for (const Setting& setting : SettingsOf(config)) {
    const std::string key(setting.key);
    if (IsAmong(key, kShapingKeys) || (with_chunks && IsAmong(key, kChunkKeys))) {
      values[key] = setting.field.show();
    }
  }
  return values;
}

}  // namespace

std::map<std::string, std::string> ShapingSettings(const Config& config) {
  return Shown(config, config.attention.read == "retrieve");
}

Config ConfigOfContext(Config config, const std::string& name) {
  const StoreFolder folder(CacheDirFor(config.cache));
  folder.CheckVersion();
  const Manifest manifest = Catalog(folder.dir()).Require(name);
  if (config.model.path.empty()) config.model.path = manifest.kept.front().model;
  const auto kept =
      std::ranges::find(manifest.kept, ModelNameOf(config.model.path), &Manifest::Kept::model);
  if (kept == manifest.kept.end()) return config;

  const std::map<std::string, std::string> defaults = Shown({}, true);
  for (const auto& [key, value] : Shown(config, true)) {
    if (value == defaults.at(key) && kept->settings.contains(key))
      config.Set(key, kept->settings.at(key));
  }
  return config;
}

std::string ModelOfContext(const Config& config, const std::string& name) {
  return ConfigOfContext({.cache = config.cache}, name).model.path;
}

}  // namespace longhaul
