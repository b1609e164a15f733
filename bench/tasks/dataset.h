// Lines of LongBench (1, E and 2) and InfiniteBench, as they are published.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace longhaul::bench {

struct Example {
  std::string task;
  std::string metric;
  std::string context;
  std::string question;
  int64_t answer_tokens = 0;
  std::function<double(std::string_view reply)> score;
};

// LongBench's lines name their task. InfiniteBench's don't, and are taken as `task`. `name` is for
// messages.
Example ParseExample(std::string_view line, const std::string& task, std::string_view name);

}  // namespace longhaul::bench
