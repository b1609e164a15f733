#include "bench/results/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace longhaul::bench {
namespace {

// Okabe and Ito's, which colour-blind readers can tell apart.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                 "#e69f00", "#56b4e9", "#000000"};
constexpr double kPanelWidth = 440;
constexpr double kPanelHeight = 290;
constexpr double kLeft = 60;
constexpr double kTop = 40;
constexpr double kLine = 18;
constexpr double kBoldTitleSize = 16;  // For its width.

std::string Text(double x, double y, std::string_view text, std::string_view anchor = "middle",
                 std::string_view more = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'{}>{}</text>\n", x, y, anchor,
                     more, EscapeMarkup(text));
}

std::string Title(double x, std::string_view text) {
  return Text(x, 22, text, "start", " font-size='14' font-weight='bold'");
}

std::string Path(std::string_view steps, std::string_view colour, double width) {
  return fmt::format("<path d='{}' fill='none' stroke='{}' stroke-width='{}'/>\n", steps, colour,
                     width);
}

// With a ground of its own, so that it can be read on a dark page.
std::string Svg(double width, double height, std::string_view body) {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0:.0f}' height='{1:.0f}' "
      "viewBox='0 0 {0:.0f} {1:.0f}' font-family='sans-serif' font-size='12' fill='#222'>\n"
      "<rect width='{0:.0f}' height='{1:.0f}' fill='#fff'/>\n{2}</svg>\n",
      width, height, body);
}

// Room for a text in the usual font, roughly.
double WidthOf(std::string_view text, double size) {
  return 0.62 * size * static_cast<double>(text.size());
}

// 1, 2 or 5 times a power of ten, of which `range` has six at most.
double TickStep(double range) {
  const double unit = std::pow(10, std::floor(std::log10(range / 6)));
  for (const double factor : {1, 2, 5}) {
    if (range <= 6 * factor * unit) return factor * unit;
  }
  return 10 * unit;
}

double Rank(const std::set<double>& values, double value) {
  return static_cast<double>(std::distance(values.begin(), values.find(value)));
}

std::string Draw(const Panel& panel, double left) {
  constexpr double kWidth = kPanelWidth - kLeft - 15;
  constexpr double kHeight = kPanelHeight - kTop - 50;
  std::set<double> places;
  double least = panel.from_zero ? 0 : INFINITY;
  double most = panel.most;
  for (const Series& series : panel.series) {
    for (const auto& [place, point] : series.points) {
      places.insert(place);
      least = std::min(least, point.low);
      most = std::max(most, point.high);
    }
  }
  if (places.empty() || !std::isfinite(most - least)) return "";
  const double step = TickStep(std::max(most - least, 1e-3));
  least = std::floor(least / step) * step;
  const int ticks = std::max(1, static_cast<int>(std::ceil((most - least) / step - 1e-9)));
  const double pitch = kWidth / static_cast<double>(places.size());
  const auto x_of = [&](double place) { return left + (Rank(places, place) + 0.5) * pitch; };
  const auto y_of = [&](double y) { return kTop + kHeight * (1 - (y - least) / (ticks * step)); };

  std::string svg = Title(left, panel.title);
  for (int tick = 0; tick <= ticks; ++tick) {
    const double y = least + tick * step;
    svg += Path(fmt::format("M{} {:.1f}h{}", left, y_of(y), kWidth), "#ddd", 1);
    svg += Text(left - 8, y_of(y) + 4, fmt::format("{:g}", y), "end");
  }
  for (const double place : places) {
    if (std::fmod(Rank(places, place), std::ceil(50 / pitch)) != 0) continue;
    svg += Text(x_of(place), kTop + kHeight + kLine, ShortCount(place));
  }
  svg += Text(left + kWidth / 2, kTop + kHeight + 2 * kLine, panel.x_title);
  for (size_t i = 0; i < panel.series.size(); ++i) {
    const char* colour = kColours[i % kColours.size()];
    // Side by side, so that their intervals don't hide each other.
    const double shift =
        4 * static_cast<double>(i) - 2 * static_cast<double>(panel.series.size() - 1);
    std::string line;
    for (const auto& [place, point] : panel.series[i].points) {
      const double x = x_of(place) + shift;
      line += fmt::format("{}{:.1f} {:.1f}", line.empty() ? 'M' : 'L', x, y_of(point.value));
      svg += Path(fmt::format("M{:.1f} {:.1f}V{:.1f}", x, y_of(point.low), y_of(point.high)),
                  colour, 1);
      svg += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3.5' fill='{}'/>\n", x,
                         y_of(point.value), colour);
    }
    svg += Path(line, colour, 2);
  }
  return svg;
}

// From a pale orange to blue.
std::string Shade(double score) {
  const auto mix = [t = std::clamp(score, 0.0, 1.0)](double from, double to) {
    return std::lround(std::lerp(from, to, t));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", mix(253, 0), mix(219, 114), mix(179, 178));
}

}  // namespace

std::string EscapeMarkup(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;  // XML has no such characters.
    }
  }
  return escaped;
}

std::string LineChart(std::span<const Panel> panels) {
  std::string svg;
  double width = 0;
  for (const Panel& panel : panels) {
    svg += Draw(panel, width + kLeft);
    width += kPanelWidth;
  }
  double y = kPanelHeight + 8;
  for (size_t i = 0; i < panels.front().series.size(); ++i, y += kLine) {
    const std::string& name = panels.front().series[i].name;
    svg += Path(fmt::format("M{} {}h20", kLeft, y - 4), kColours[i % kColours.size()], 3);
    svg += Text(kLeft + 28, y, name, "start");
    width = std::max(width, kLeft + 28 + WidthOf(name, 12));
  }
  return Svg(width, y, svg);
}

std::string HeatMap(std::string_view title,
                    const std::map<std::pair<double, double>, Estimate>& cells) {
  constexpr double kWidth = 84;
  constexpr double kHeight = 26;
  constexpr double kCellsLeft = kLeft + 10;
  std::set<double> lengths;
  std::set<double> depths;
  for (const auto& [place, score] : cells) {
    lengths.insert(place.first);
    depths.insert(place.second);
  }
  const auto x_of = [&](double length) { return kCellsLeft + kWidth * Rank(lengths, length); };
  const auto y_of = [&](double depth) { return kTop + kHeight * Rank(depths, depth); };
  const double width = kWidth * static_cast<double>(lengths.size());
  const double bottom = kTop + kHeight * static_cast<double>(depths.size());

  std::string svg = Title(kCellsLeft, title);
  for (const auto& [place, score] : cells) {
    const double x = x_of(place.first);
    const double y = y_of(place.second);
    svg += fmt::format("<rect x='{}' y='{}' width='{}' height='{}' fill='{}'/>\n", x, y, kWidth - 2,
                       kHeight - 2, Shade(score.value));
    const double right = score.value * static_cast<double>(score.count);
    svg += Text(x + kWidth / 2 - 1, y + 16, fmt::format("{:.0f} of {}", right, score.count),
                "middle", score.value > 0.7 ? " fill='#fff'" : "");
  }
  for (const double length : lengths) {
    svg += Text(x_of(length) + kWidth / 2, bottom + 14, ShortCount(length));
  }
  for (const double depth : depths) {
    svg += Text(kCellsLeft - 8, y_of(depth) + 16, fmt::format("{:.0f}%", depth), "end");
  }
  svg += Text(kCellsLeft + width / 2, bottom + 14 + kLine, "Length, tokens");
  svg += Text(-(kTop + bottom) / 2, 20, "Depth", "middle", " transform='rotate(-90)'");
  return Svg(kCellsLeft + std::max(width, WidthOf(title, kBoldTitleSize)) + 15, bottom + 44, svg);
}

}  // namespace longhaul::bench
