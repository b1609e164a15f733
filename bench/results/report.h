#pragma once

#include <map>
#include <span>
#include <string>

#include "bench/results/row.h"

namespace longhaul::bench {

// By file name: index.html, which needs no other file, and each of its charts.
std::map<std::string, std::string> MakeReport(std::span<const Row> rows);

}  // namespace longhaul::bench
