#include "engine/contexts/purge.h"

#include <algorithm>
#include <system_error>

#include "engine/contexts/catalog.h"

namespace longhaul {

bool Purge(const StoreFolder& folder, uint64_t opening, const Pins& now) {
  const auto is_of_it = [&](const Run& run) {
    return run.header && run.header->label.opening == opening;
  };
  const Pins all = Catalog(folder.dir()).AllPins();
  const StoreFolder::Cuts cuts = folder.PlanCuts(0, all, is_of_it);
  StoreFolder::Apply(cuts);
  std::error_code ignored;
  // A cut leaves some pages of the index past it. The rest are made again from the KV.
  for (const auto& [run, stripes] : cuts.runs) std::filesystem::remove(run.name.index(), ignored);

  bool is_gone = true;
  for (const Run& run : folder.Runs()) {
    if (!run.header || !is_of_it(run)) continue;
    // A search index also has the end of a text that is too short for a stripe.
    std::filesystem::remove(run.name.search(), ignored);
    const auto stripes_in = [&, first = run.header->first_stripe](const Pins& pins) {
      return pins.contains(run.name.id) ? pins.at(run.name.id) - first : 0;
    };
    is_gone = is_gone && std::max(run.used_stripes, stripes_in(all)) <= stripes_in(now);
  }
  return is_gone;
}

}  // namespace longhaul
