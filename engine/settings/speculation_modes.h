// What each speculation.mode means.
#pragma once

#include <cstdint>

#include "longhaul/config.h"

namespace longhaul {

inline bool LooksUp(const SpeculationSettings& settings) {
  return settings.mode == "auto" || settings.mode == "lookup";
}

// The draft models, and the model itself.
inline bool RunsModels(const SpeculationSettings& settings) {
  return settings.mode == "auto" || settings.mode == "draft";
}

// Otherwise every guess that fits is verified, whatever that costs.
inline bool MeasuresCost(const SpeculationSettings& settings) { return settings.mode == "auto"; }

inline int64_t DraftDepth(const SpeculationSettings& settings) {
  if (settings.mode == "off") return 0;
  if (settings.depth > 0) return settings.depth;
  return settings.mode == "auto" ? 31 : settings.mode == "lookup" ? 8 : 4;
}

}  // namespace longhaul
