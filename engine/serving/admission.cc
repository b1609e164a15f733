#include "engine/serving/admission.h"

#include <algorithm>
#include <utility>

#include "engine/serving/memory_owners.h"

namespace longhaul {

Admission::Admission(Worker& worker, Store& store)
    : setup_(store.model().setup()),
      worker_(worker),
      store_(store),
      planner_(setup_, WeightSizes(setup_, false), store.folder()) {
  AddEngineOwners(worker.drafts(), planner_);
  // First from the configuration, so that weights that can't fit aren't downloaded.
  planner_.Fit({});
  planner_.set_weights(WeightSizes(setup_, true));
  for (const std::unique_ptr<DraftModel>& draft : worker.drafts()) draft->CheckWeights();
  planner_.Fit({});
}

void Admission::ReserveSearch() {
  if (!searches_) AddSearchOwners(setup_, planner_);
  searches_ = true;
}

Demand Admission::DemandOf(const Claim& claim, Resident resident,
                           std::span<const Claim> beside) const {
  const int64_t block_tokens = setup_.policy.block_tokens;
  Demand demand = {.tokens = claim.tokens,
                   .answer_tokens = claim.answer_tokens,
                   .other_tokens = std::max<int64_t>(0, resident.tokens - claim.cached_tokens),
                   .host_pool_bytes = worker_.host_cache().peak_bytes(),
                   .self_drafts = worker_.self_drafts() && !beside.empty(),
                   .saves = claim.saves,
                   .text_bytes = claim.text_bytes};
  demand.prefilled = claim.prefilled;
  demand.sorted_tokens = store_.model().has_sorted_tokens();
  demand.grammars =
      (claim.has_grammar ? 1 : 0) + std::ranges::count_if(beside, &Claim::has_grammar);
  worker_.AddPlaced(demand);
  const auto blocks_in = [&](const Claim& of, int64_t tokens) {
    return of.prefilled.Blocks(setup_, CeilDiv(tokens, block_tokens));
  };
  demand.other_blocks =
      std::max<int64_t>(0, resident.blocks - blocks_in(claim, claim.cached_tokens));
  const int64_t slot_bytes = setup_.geometry.slot_bytes();
  demand.saved_bytes =
      std::max(blocks_in(claim, claim.saved_tokens) * slot_bytes,
               std::min(resident.blocks * slot_bytes, store_.disk().saved_bytes()));
  for (const Claim& other : beside) {
    const int64_t tokens = other.tokens + other.answer_tokens;
    demand.beside.push_back(tokens);
    demand.other_tokens +=
        RoundUp(tokens, block_tokens) - RoundUp(other.cached_tokens, block_tokens);
    demand.other_blocks += other.prefilled.MostBlocks(setup_, CeilDiv(tokens, block_tokens)) -
                           blocks_in(other, other.cached_tokens);
  }
  return demand;
}

std::optional<int64_t> Admission::step_rows() const {
  return worker_.loaded() ? std::optional(worker_.runner().step_rows()) : std::nullopt;
}

void Admission::RequireFit(const Claim& claim, Resident resident) const {
  planner_.Fit(DemandOf(claim, resident, {}), step_rows());
}

int64_t Admission::MostTokens() const {
  int64_t tokens = 0;
  for (int64_t step = int64_t{1} << 31; step > 0; step /= 2) {
    if (planner_.TryFit(DemandOf({.tokens = tokens + step, .prefilled = {tokens + step}}, {}, {}),
                        step_rows()))
      tokens += step;
  }
  return tokens;
}

Plan Admission::Admit(const Claim& claim) {
  const Demand demand = DemandOf(claim, resident(), {});
  return Grant(demand, planner_.Fit(demand, step_rows()));
}

std::optional<Plan> Admission::TryAdmit(const Claim& claim, std::span<const Claim> beside) {
  const Demand demand = DemandOf(claim, resident(), beside);
  const std::optional<Sizing> sizing = planner_.TryFit(demand, step_rows());
  if (!sizing) return std::nullopt;
  return Grant(demand, *sizing);
}

Plan Admission::Grant(const Demand& demand, const Sizing& sizing) {
  planned_bytes_ = std::max(planned_bytes_, sizing.plan.memory_bytes);
  worker_.Configure(demand, sizing);
  return plan_ = sizing.plan;
}

int64_t Admission::KvBytes(const Claim& claim, int64_t tokens) const {
  return claim.prefilled.Blocks(setup_, tokens / setup_.policy.block_tokens) *
         setup_.geometry.slot_bytes();
}

bool Admission::LoadToFind(Claim claim, int64_t least_tokens) {
  if (store_.folder().Bytes() < KvBytes(claim, least_tokens)) return false;
  claim.saves = false;
  claim.saved_tokens = claim.prefilled.tokens;
  if (!worker_.loaded()) Admit(claim);
  return true;
}

Claim Admission::CreditSaved(Claim claim, std::span<const int32_t> tokens, AttentionMode mode) {
  const int64_t size = std::ssize(tokens);
  if (planner_.FreeDiskBytes() > 2 * KvBytes(claim, claim.tokens + claim.answer_tokens) ||
      !LoadToFind(claim, size / 2)) {
    return claim;
  }
  claim.saved_tokens = store_.SavedTokens(
      tokens, mode, worker_.LayoutFor(size, claim.prefilled.every_head).schedule);
  claim.saves = claim.saves && claim.saved_tokens < size;
  return claim;
}

}  // namespace longhaul
