#pragma once

#include <utility>

#include "engine/search/searcher.h"
#include "engine/serving/admission.h"
#include "engine/serving/prefix_cache.h"
#include "engine/serving/texts.h"

namespace longhaul {

// The parts of one engine, each after those that it uses. One thread runs them at a time: an
// Engine's caller, or a Service's own.
struct Core {
  Core(const Config& config, const Monitor& monitor, Platform platform = {})
      : model(config, monitor, std::move(platform)), searcher(config) {}

  Model model;
  Store store{model};
  Worker worker{store};
  Admission admission{worker, store};
  Texts texts{store};
  PrefixCache prefixes{model.policy()};
  Searcher searcher;
};

}  // namespace longhaul
