#include "bench/results/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string>
#include <vector>

namespace longhaul::bench {
namespace {

// One method's rows for one task, by the question's number.
struct Entry {
  std::string task;
  std::string method;
  std::map<double, const Row*> rows;
};

std::string ShowShare(const Entry& entry, const char* name) {
  std::vector<double> values;
  for (const auto& [number, row] : entry.rows) {
    if (!std::isnan(NumberOf(*row, name))) values.push_back(NumberOf(*row, name));
  }
  if (values.empty()) return "";
  const Estimate share = MeanScore({&values, 1});
  return fmt::format("{:.1f} ({:.0f}-{:.0f})", 100 * share.value, 100 * share.low,
                     100 * share.high);
}

std::string ShowLead(const Entry& first, const Entry& other) {
  std::vector<double> differences;
  for (const auto& [number, row] : other.rows) {
    if (!first.rows.contains(number)) continue;
    const double difference = NumberOf(*first.rows.at(number), "score") - NumberOf(*row, "score");
    if (!std::isnan(difference)) differences.push_back(difference);
  }
  if (&first == &other || differences.empty()) return "";
  const Estimate lead = MeanDifference(differences);
  const int64_t wins = std::ranges::count_if(differences, [](double one) { return one > 0; });
  const int64_t losses = std::ranges::count_if(differences, [](double one) { return one < 0; });
  return fmt::format("{:+.1f} ({:+.0f} to {:+.0f}), {} won, {} lost, p={:.2g}", 100 * lead.value,
                     100 * lead.low, 100 * lead.high, wins, losses, SignTest(wins, losses));
}

}  // namespace

double SignTest(int64_t wins, int64_t losses) {
  const auto tosses = static_cast<double>(wins + losses);
  double log_chance = -tosses * std::log(2.0);
  double tail = 0;
  for (int64_t i = 0; i <= std::min(wins, losses); ++i) {
    tail += std::exp(log_chance);
    log_chance += std::log((tosses - static_cast<double>(i)) / static_cast<double>(i + 1));
  }
  return std::min(1.0, 2 * tail);
}

Estimate MeanDifference(std::span<const double> differences) {
  const auto count = static_cast<double>(differences.size());
  const double mean = std::accumulate(differences.begin(), differences.end(), 0.0) / count;
  double squares = 0;
  for (const double difference : differences) squares += (difference - mean) * (difference - mean);
  const double half = count > 1 ? 1.96 * std::sqrt(squares / (count - 1) / count) : 1;
  return {mean, mean - half, mean + half, std::ssize(differences)};
}

Table ComparisonTable(std::span<const Row> rows) {
  std::vector<Entry> entries;
  for (const Row& row : rows) {
    const Entry own = {TextOf(row, "task"), TextOf(row, "method")};
    auto entry = std::ranges::find_if(entries, [&](const Entry& other) {
      return other.task == own.task && other.method == own.method;
    });
    if (entry == entries.end()) entry = entries.insert(entry, own);
    entry->rows[NumberOf(row, "number")] = &row;
  }
  std::ranges::stable_sort(entries, {}, &Entry::task);
  Table table = {{"task", "method", "questions", "right, % (95% interval)",
                  "the first's lead, points", "evidence early, %", "evidence found, %"}};
  for (const Entry& entry : entries) {
    table.push_back({entry.task, entry.method, std::to_string(entry.rows.size()),
                     ShowShare(entry, "score"),
                     ShowLead(*std::ranges::find(entries, entry.task, &Entry::task), entry),
                     ShowShare(entry, "early"), ShowShare(entry, "found")});
  }
  return table;
}

}  // namespace longhaul::bench
