#include "engine/saved/purge.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "engine/saved/catalog.h"

namespace longhaul {
namespace {

// By id, the stripe from which a run has the old text, or KV that was made with it in view.
Pins Stale(std::vector<Run> runs, const Pins& old, const Pins& now) {
  Pins stale;
  for (const auto& [id, end] : old) {
    const auto kept = now.find(id);
    const int64_t from = kept == now.end() ? 0 : kept->second;
    if (from < end) stale[id] = from;
  }
  std::erase_if(runs, [](const Run& run) { return !run.header; });
  std::ranges::sort(runs, {}, [](const Run& run) { return run.header.value().first_stripe; });
  for (const Run& run : runs) {
    const auto parent = stale.find(run.header.value().parent);
    if (parent != stale.end() && run.header.value().first_stripe > parent->second) {
      stale.emplace(run.name.id, 0);
    }
  }
  return stale;
}

}  // namespace

int64_t Purge(const StoreFolder& folder, const Pins& old, const Pins& now) {
  const Pins stale = Stale(folder.Runs(), old, now);
  StoreFolder::Apply(folder.PlanCuts(0, Catalog(folder.dir()).AllPins(),
                                     [&](const Run& run) { return stale.contains(run.name.id); }));
  int64_t left = 0;
  for (const Run& run : folder.Runs()) {
    std::error_code ignored;
    // A search index also has the end of a text that is too short for a stripe.
    if (old.contains(run.name.id)) std::filesystem::remove(run.name.search(), ignored);
    const auto from = stale.find(run.name.id);
    if (from == stale.end() || !run.header) continue;
    // A cut leaves some pages of the index past it. The rest are made again from the KV.
    std::filesystem::remove(run.name.index(), ignored);
    left += run.header->first_stripe + run.stripes > from->second ? 1 : 0;
  }
  return left;
}

}  // namespace longhaul
