#pragma once

#include <memory>

#include "engine/speculation/drafter.h"

namespace longhaul {

// Guesses that a text goes on as it did where its end occurred before. It looks in the document,
// and in the passages, the question and the answer so far, which win a tie. After an edit has
// broken a long copy, it also looks close to where that left off.
std::unique_ptr<Drafter> MakeLookupDrafter();

}  // namespace longhaul
