// Charts as SVG, which needs no script, font or style from elsewhere.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bench/results/summary.h"

namespace longhaul::bench {

// For text in SVG or HTML.
std::string EscapeMarkup(std::string_view text);

struct Series {
  std::string name;
  std::map<double, Estimate> points;  // By a count of tokens.
};

struct Panel {
  std::string title;
  std::string x_title;
  std::vector<Series> series;  // The same in every panel of a chart.
  double most = 0;             // The top of the axis. 0 fits it to the points.
  bool from_zero = true;
};

// Panels side by side, over one legend. Each count of tokens that has a point gets an equal step.
std::string LineChart(std::span<const Panel> panels);

// Scores from 0 to 1, by length in tokens and depth in percent.
std::string HeatMap(std::string_view title,
                    const std::map<std::pair<double, double>, Estimate>& cells);

}  // namespace longhaul::bench
