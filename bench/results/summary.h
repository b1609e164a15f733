// Figures over many rows, as tables that the terminal and the report both show.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "bench/results/row.h"

namespace longhaul::bench {

struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
  int64_t count = 0;
};

// The mean of the groups' means, of scores from 0 to 1, with Wilson's 95% interval. That is made
// for scores of 0 or 1, which vary most, so for others it errs wide.
Estimate MeanScore(std::span<const std::vector<double>> groups);

// The median, the least and the most.
Estimate Median(std::vector<double> values);

// By length, over the needle tasks and variable tracking, from rows of `recall`.
std::map<double, Estimate> RetrievalScores(std::span<const Row> rows);

// By the number `by`, the medians of the number `name`.
std::map<double, Estimate> Medians(std::span<const Row> rows, const char* by, const char* name);

// Such as 512, 32K or 1M, where K is 1,024.
std::string ShortCount(double count);

using Table = std::vector<std::vector<std::string>>;  // The first row is the heading.

// For rows of one kind and one run.
Table Summarise(std::span<const Row> rows);
std::string ToText(const Table& table);

}  // namespace longhaul::bench
