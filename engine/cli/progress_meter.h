#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "longhaul/monitor.h"

namespace longhaul::cli {

// Decides when progress is worth showing, and words it. It has no clock and does no I/O.
class ProgressMeter {
 public:
  struct Line {
    std::string text;
    bool transient = false;  // A bar, which the next line replaces.
  };

  // `columns` is the terminal's width, which no bar reaches, or 0 for a log, which gets a plain
  // line now and then. A stage that ends soon enough shows nothing at all.
  std::optional<Line> Update(const Progress& progress, double now_s, int columns);

 private:
  struct Stage {
    Progress::Stage kind;
    std::string name;
    int64_t first_done;
    int64_t last_done;
    double start_s;
    std::optional<double> shown_s;
  };

  std::optional<Stage> stage_;
};

}  // namespace longhaul::cli
