// Results as text. The JSON forms are one line each, with its newline.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/doctor/doctor.h"
#include "longhaul/answer.h"
#include "longhaul/contexts.h"
#include "longhaul/plan.h"

namespace longhaul::cli {

std::string AnswerJson(const Answer& answer, bool with_prompt_logprobs);
// In place of the answer to an item of a batch.
std::string ErrorJson(std::string_view message);
std::string ReadJson(const std::optional<std::string>& name, int64_t tokens, int64_t cached_tokens);
std::string ContextJson(const SavedContext& context);
std::string PlanJson(const Plan& plan);
std::string FindingJson(const Finding& finding);
std::string TokensJson(const std::vector<int32_t>& tokens);

std::string ContextsTable(const std::vector<SavedContext>& contexts,
                          std::chrono::system_clock::time_point now);
std::string PlanTable(const Plan& plan);

std::string ShowBytes(int64_t bytes);      // "14.6 GiB"
std::string ShowCount(int64_t count);      // "170,000"
std::string ShowDuration(double seconds);  // "42s", "3m 05s", "2h 10m"

}  // namespace longhaul::cli
