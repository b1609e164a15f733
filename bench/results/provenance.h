#pragma once

#include <string>

#include "bench/results/row.h"
#include "longhaul/config.h"

namespace longhaul::bench {

// The commit, the hardware and every setting. An empty `label` becomes the model's name and the
// settings that differ from their defaults.
Row DescribeRun(Config config, const std::string& label);

}  // namespace longhaul::bench
