#include "bench/results/provenance.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "engine/model/sampling_defaults.h"
#include "engine/settings/table.h"
#include "io/file.h"
#include "io/system.h"
#include "longhaul/version.h"

namespace longhaul::bench {
namespace {

// The value of the first line that starts with `name`, in a file of /proc.
std::string ValueOfKey(const std::filesystem::path& path, const std::string& name) {
  const std::string text = "\n" + ReadFile(path);
  const size_t begin = text.find_first_not_of(": \t", text.find(':', text.find("\n" + name)));
  return begin == text.npos ? "unknown" : text.substr(begin, text.find('\n', begin) - begin);
}

// Asking CUDA would leave a context that a benchmark's child processes can't use.
std::string Gpus() {
  std::vector<std::filesystem::path> folders;
  std::error_code absent;
  folders.assign(std::filesystem::directory_iterator("/proc/driver/nvidia/gpus", absent), {});
  std::ranges::sort(folders);
  std::string names;
  for (const std::filesystem::path& folder : folders) {
    names += (names.empty() ? "" : ", ") + ValueOfKey(folder / "information", "Model");
  }
  return names.empty() ? "none" : names;
}

}  // namespace

Row DescribeRun(Config config, const std::string& label) {
  Config usual;
  usual.model.path = config.model.path;
  usual.cache.dir = config.cache.dir;
  usual.cache.persist = config.cache.persist;
  usual.sampling = Greedy();
  usual.sampling.stop_loops = config.sampling.stop_loops;
  config.sampling = Resolve(config.sampling, usual.sampling);
  const std::vector<Setting> defaults = SettingsOf(usual);
  const std::vector<Setting> settings = SettingsOf(config);

  Row row = {
      {"commit", GetVersion().commit},
      {"cpu", ValueOfKey("/proc/cpuinfo", "model name")},
      {"cores", UsableCores()},
      {"memory_gib", std::round(std::stod(ValueOfKey("/proc/meminfo", "MemTotal")) / (1 << 20))},
      {"gpus", Gpus()}};
  const std::filesystem::path model = config.model.path;
  std::string name = (model.has_filename() ? model : model.parent_path()).filename();
  for (size_t i = 0; i < settings.size(); ++i) {
    const std::string key(settings[i].key);
    const std::string value = settings[i].field.show();
    row.emplace_back(key, value);
    if (value != defaults[i].field.show()) name.append(", ").append(key).append("=").append(value);
  }
  row.insert(row.begin(), {"label", label.empty() ? name : label});
  return row;
}

}  // namespace longhaul::bench
