// Introduces the owners of memory to a planner, which already knows the weights and the KV.
#pragma once

#include "engine/plan/planner.h"
#include "engine/speculation/draft_model.h"

namespace longhaul {

// Those that every request needs. `drafts` outlive the planner.
void AddEngineOwners(const DraftModels& drafts, Planner& planner);

// Those that only a text needs.
void AddSearchOwners(const Setup& setup, Planner& planner);

}  // namespace longhaul
