// Methods that answered the same questions, side by side.
#pragma once

#include <cstdint>
#include <span>

#include "bench/results/summary.h"

namespace longhaul::bench {

// How often a fair coin would part wins from losses so far or further, either way. For scores of 0
// or 1 that is McNemar's exact test.
double SignTest(int64_t wins, int64_t losses);

// The mean of paired differences, with its 95% interval by the normal approximation.
Estimate MeanDifference(std::span<const double> differences);

// A line for each task and method. Each method is paired, question by question, with the first.
Table ComparisonTable(std::span<const Row> rows);

}  // namespace longhaul::bench
