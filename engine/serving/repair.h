#pragma once

#include "engine/serving/prefix.h"
#include "engine/serving/worker.h"

namespace longhaul {

// Checks every saved stripe of an admitted prefix, and makes those that are corrupt from their
// tokens again. Each comes out bit for bit, since all before it is sound by then.
void Repair(Worker& worker, const Prefix& prefix);

}  // namespace longhaul
