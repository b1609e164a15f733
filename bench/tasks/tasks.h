// The tasks of `recall`: thirteen that are modelled on RULER's, and three more.
// docs/harness.md describes them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "bench/tasks/draw.h"
#include "bench/tasks/qa_file.h"
#include "bench/tasks/trial.h"

namespace longhaul::bench {

struct Material {
  std::string prose;
  QaSet squad;
  QaSet hotpot;
  TokenCounter count_tokens;
};

struct Recipe {
  std::vector<std::string> tasks;
  int64_t tokens = 0;             // Of a text, with a question and its answer.
  int64_t samples = 8;            // Of each task, and of each row of the grid.
  int64_t spacing_tokens = 2048;  // A text has a sample for each so many, and at least one.
  int64_t bands = 8;              // The grid's rows.
  uint64_t seed = 1;
};

std::vector<std::string> TaskNames();

// The flag that a task needs and `material` lacks, or nothing.
std::string MissingFor(const std::string& task, const Material& material);

void ForEachTrial(const Material& material, const Recipe& recipe,
                  const std::function<void(const Trial&)>& visit);

// One text of `tokens` tokens for each kind of task.

struct Order {
  std::string task;
  int64_t number = 0;  // Among the samples of its task.
};

// The tasks have one kind of filler. There are no more orders than subjects.
Trial MakeNeedleTrial(const Material& material, const Recipe& recipe, int64_t tokens,
                      std::span<const Order> orders, Draw draw);
inline constexpr int64_t kSubjects = 48;

Trial MakeLookupTrial(const Material& material, int64_t tokens, std::span<const Order> orders,
                      Draw draw);
Trial MakeCommonWordsTrial(const Material& material, int64_t tokens, Draw draw);
Trial MakeFrequentWordsTrial(const Material& material, int64_t tokens, Draw draw);
Trial MakeQaTrial(const Material& material, const Recipe& recipe, int64_t tokens,
                  std::span<const Order> orders, Draw draw);

}  // namespace longhaul::bench
