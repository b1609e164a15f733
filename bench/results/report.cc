#include "bench/results/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <vector>

#include "bench/results/chart.h"
#include "bench/results/summary.h"
#include "longhaul/error.h"

namespace longhaul::bench {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Longhaul benchmarks</title>
<style>
body { font: 15px/1.45 sans-serif; color: #222; background: #fff; max-width: 62em; margin: 2em auto;
       padding: 0 1em }
svg { display: block; max-width: 100%; height: auto; margin: 1em 0 }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1em 0 }
th, td { padding: .2em 1.2em .2em 0; border-bottom: 1px solid #ddd; text-align: left;
         white-space: nowrap }
</style>
<h1>Longhaul benchmarks</h1>
)";

struct Run {
  std::string name;
  Row description;
  std::map<std::string, std::vector<Row>> kinds;

  std::span<const Row> Of(const std::string& kind) const {
    return kinds.contains(kind) ? kinds.at(kind) : std::span<const Row>();
  }
};

// A row that several files have counts once.
std::vector<Run> GroupByRun(std::span<const Row> rows) {
  std::vector<Run> runs;
  std::map<std::string, size_t> places;
  std::set<std::pair<std::string, std::string>> seen;
  for (const Row& row : rows) {
    const std::string id = TextOf(row, "run");
    if (!seen.emplace(id, TextOf(row, "key")).second) continue;
    if (TextOf(row, "kind") == "run") {
      places[id] = runs.size();
      std::string name = TextOf(row, "label");
      if (std::ranges::find(runs, name, &Run::name) != runs.end()) {
        name += fmt::format(" (run {})", runs.size() + 1);
      }
      runs.push_back({name, row});
    } else if (places.contains(id)) {
      runs[places[id]].kinds[TextOf(row, "kind")].push_back(row);
    } else {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("the line that describes the run {} is missing", id));
    }
  }
  if (runs.empty()) throw Error(ErrorCode::kBadInput, "there are no results to report");
  return runs;
}

std::map<std::string, std::vector<Row>> Split(std::span<const Row> rows, const char* by) {
  std::map<std::string, std::vector<Row>> parts;
  for (const Row& row : rows) parts[TextOf(row, by)].push_back(row);
  return parts;
}

std::string NeedleMap(const Run& run) {
  std::map<std::pair<double, double>, std::vector<double>> scores;
  for (const Row& row : run.Of("recall")) {
    const std::pair place(NumberOf(row, "length"), NumberOf(row, "band"));
    if (place.first > 0 && place.second >= 0) scores[place].push_back(NumberOf(row, "score"));
  }
  std::map<std::pair<double, double>, Estimate> cells;
  for (const auto& [place, group] : scores) cells[place] = MeanScore({&group, 1});
  return cells.empty() ? "" : HeatMap("Needles found: " + run.name, cells);
}

std::string ScoreChart(std::span<const Run> runs) {
  Panel panel = {"Needle tasks and variable tracking, %", "Length, tokens", {}, 100};
  for (const Run& run : runs) {
    std::map<double, Estimate> points = RetrievalScores(run.Of("recall"));
    for (auto& [length, point] : points) {
      point = {100 * point.value, 100 * point.low, 100 * point.high};
    }
    if (!points.empty()) panel.series.push_back({run.name, points});
  }
  return panel.series.empty() ? "" : LineChart({&panel, 1});
}

std::string SpeedChart(std::span<const Run> runs) {
  std::array panels = {Panel{"Reading, tokens/s", "Depth, tokens"},
                       Panel{"Decoding, tokens/s", "Depth, tokens"}};
  for (const Run& run : runs) {
    const auto caches = Split(run.Of("speed"), "cache");
    for (const auto& [cache, rows] : caches) {
      const std::string name = caches.size() > 1 ? run.name + ", cache " + cache : run.name;
      panels[0].series.push_back({name, Medians(rows, "depth", "read_tokens_per_s")});
      panels[1].series.push_back({name, Medians(rows, "depth", "decode_tokens_per_s")});
    }
  }
  return panels[0].series.empty() ? "" : LineChart(panels);
}

std::string PerplexityChart(std::span<const Run> runs) {
  Panel panel = {.title = "Perplexity", .x_title = "Position, tokens", .from_zero = false};
  for (const Run& run : runs) {
    for (const auto& [mode, rows] : Split(run.Of("perplexity"), "as")) {
      panel.series.push_back({run.name + ", as " + mode});
      for (const Row& row : rows) {
        if (!(NumberOf(row, "position") >= 0)) continue;
        panel.series.back().points[NumberOf(row, "position")] = {
            NumberOf(row, "perplexity"), NumberOf(row, "low"), NumberOf(row, "high")};
      }
    }
  }
  return panel.series.empty() ? "" : LineChart({&panel, 1});
}

std::string ToHtml(const Table& table) {
  std::string html = "<table>\n";
  for (const std::vector<std::string>& line : table) {
    html += "<tr>";
    for (const std::string& cell : line) {
      html += (&line == &table.front() ? "<th>" : "<td>") + EscapeMarkup(cell);
    }
    html += '\n';
  }
  return html + "</table>\n";
}

std::string Describe(const Row& run) {
  Table settings = {{"Setting", "Value"}};
  for (const Cell& cell : run) {
    if (cell.name.find('.') == std::string::npos) continue;
    settings.push_back({cell.name, TextOf(run, cell.name)});
  }
  const std::string machine = fmt::format(
      "Commit {}, on {} cores of {} with {} GiB. GPUs: {}.", TextOf(run, "commit"),
      NumberOf(run, "cores"), TextOf(run, "cpu"), NumberOf(run, "memory_gib"), TextOf(run, "gpus"));
  return fmt::format("<p>{}</p>\n<details><summary>Settings</summary>\n{}</details>\n",
                     EscapeMarkup(machine), ToHtml(settings));
}

}  // namespace

std::map<std::string, std::string> MakeReport(std::span<const Row> rows) {
  const std::vector<Run> runs = GroupByRun(rows);
  std::map<std::string, std::string> files;
  std::string page(kHead);
  const auto add = [&](const std::string& stem, const std::string& svg, std::string_view note) {
    if (svg.empty()) return;
    std::string name = stem + ".svg";
    for (int n = 2; files.contains(name); ++n) name = fmt::format("{}-{}.svg", stem, n);
    files[name] = svg;
    page += fmt::format("{}<p>{}</p>\n", svg, note);
  };
  add("scores", ScoreChart(runs), "Each task counts equally. Bars are 95% intervals.");
  add("speed", SpeedChart(runs), "Medians. Bars reach from the slowest round to the fastest.");
  add("perplexity", PerplexityChart(runs), "Bars are 95% intervals.");
  for (const Run& run : runs) {
    page += fmt::format("<h2>{}</h2>\n{}", EscapeMarkup(run.name), Describe(run.description));
    add("needles", NeedleMap(run), "A row's needles lie between its depth and the next row's.");
    for (const auto& [kind, own] : run.kinds) {
      page += fmt::format("<h3>{}</h3>\n{}", EscapeMarkup(kind), ToHtml(Summarise(own)));
    }
  }
  files["index.html"] = page + "</html>\n";
  return files;
}

}  // namespace longhaul::bench
