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
  struct Mark {
    double RateSince(const Mark& earlier) const;

    int64_t done;
    double time_s;
  };

  struct Stage {
    Progress::Stage kind;
    std::string name;
    Mark first;
    int64_t last_done = first.done;
    // The speed changes with the depth and the machine's load, so it is taken from `older` on.
    Mark older = first;
    Mark newer = first;
    std::optional<double> shown_s;
  };

  std::optional<Stage> stage_;
};

}  // namespace longhaul::cli
