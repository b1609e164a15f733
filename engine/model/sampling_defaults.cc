#include "engine/model/sampling_defaults.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "engine/model/config_object.h"
#include "io/model_files.h"

namespace longhaul {

SamplingSettings Greedy() {
  return {.temperature = 0,
          .max_tokens = SamplingSettings::kEngineTokens,
          .top_p = 1,
          .top_k = 0,
          .min_p = 0,
          .repetition_penalty = 1};
}

SamplingSettings LoadModelSampling(ModelFiles& files) {
  SamplingSettings sampling = Greedy();
  const std::optional<ModelText> text = files.Read("generation_config.json");
  if (!text) return sampling;
  const ConfigObject file = ConfigObject::Parse(text->bytes, text->name);
  // Files have a top_k of -1 for off, and a top_p of 0 for the likeliest token alone.
  sampling.top_k = std::max<int64_t>(0, file.Integer("top_k", -1, 1 << 30).value_or(0));
  sampling.top_p =
      std::max<double>(std::numeric_limits<float>::min(), file.Number("top_p", 0, 1).value_or(1));
  sampling.min_p = file.Number("min_p", 0, 1).value_or(0);
  sampling.repetition_penalty = file.Number("repetition_penalty", 0.01, 100).value_or(1);
  // GGUF has no do_sample, so there the values themselves say that the model samples.
  const bool has_values =
      file.Has("temperature") || file.Has("top_k") || file.Has("top_p") || file.Has("min_p");
  if (file.Bool("do_sample").value_or(has_values)) {
    sampling.temperature = file.Number("temperature", 0, 100).value_or(1);
  }
  return sampling;
}

SamplingSettings Resolve(SamplingSettings settings, const SamplingSettings& defaults) {
  for (const auto member : {&SamplingSettings::temperature, &SamplingSettings::top_p,
                            &SamplingSettings::min_p, &SamplingSettings::repetition_penalty}) {
    if (settings.*member == SamplingSettings::kAuto) settings.*member = defaults.*member;
  }
  for (const auto member : {&SamplingSettings::max_tokens, &SamplingSettings::top_k}) {
    if (settings.*member == SamplingSettings::kAutoCount) settings.*member = defaults.*member;
  }
  return settings;
}

}  // namespace longhaul
