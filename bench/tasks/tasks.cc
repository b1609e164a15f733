#include "bench/tasks/tasks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "longhaul/error.h"

namespace longhaul::bench {
namespace {

// For the chat template, the longest question and the longest answer.
constexpr int64_t kReservedTokens = 256;

struct Task {
  std::string_view name;
  std::string_view text;  // Tasks with the same can share one.
};

constexpr std::array<Task, 16> kTasks = {{{"niah_single_1", "noise"},
                                          {"niah_single_2", "prose"},
                                          {"niah_single_3", "prose"},
                                          {"niah_multikey_1", "prose"},
                                          {"niah_multikey_2", "names"},
                                          {"niah_multikey_3", "uuids"},
                                          {"niah_multivalue", "prose"},
                                          {"niah_multiquery", "prose"},
                                          {"vt", "noise"},
                                          {"cwe", "common"},
                                          {"fwe", "frequent"},
                                          {"qa_1", "squad"},
                                          {"qa_2", "hotpot"},
                                          {"passkey", "noise"},
                                          {"kv", "pairs"},
                                          {"grid", "prose"}}};

std::string_view TextFor(const std::string& name) {
  const auto* task = std::ranges::find(kTasks, name, &Task::name);
  if (task == kTasks.end()) throw Error(ErrorCode::kBadInput, "there is no task " + name);
  return task->text;
}

}  // namespace

std::vector<std::string> TaskNames() {
  std::vector<std::string> names(kTasks.size());
  std::ranges::transform(kTasks, names.begin(), &Task::name);
  return names;
}

std::string MissingFor(const std::string& task, const Material& material) {
  const std::string_view text = TextFor(task);
  if ((text == "prose" || text == "common") && material.prose.empty()) return "--text";
  if (text == "squad" && material.squad.questions.empty()) return "--qa with a SQuAD file";
  if (text == "hotpot" && material.hotpot.questions.empty()) return "--qa with a HotpotQA file";
  return "";
}

void ForEachTrial(const Material& material, const Recipe& recipe,
                  const std::function<void(const Trial&)>& visit) {
  std::map<std::string_view, std::vector<Order>> orders;
  for (int64_t number = 0; number < recipe.samples * recipe.bands; ++number) {
    for (const std::string& task : recipe.tasks) {
      if (number < recipe.samples || task == "grid")
        orders[TextFor(task)].push_back({task, number});
    }
  }
  const int64_t tokens = recipe.tokens - kReservedTokens;
  for (const auto& [text, all] : orders) {
    // A count is of the whole text.
    const int64_t most = text == "common" || text == "frequent" ? 1 : kSubjects;
    const int64_t room = std::clamp<int64_t>(recipe.tokens / recipe.spacing_tokens, 1, most);
    for (int64_t first = 0; first < std::ssize(all); first += room) {
      const auto some = std::span(all).subspan(first, std::min(room, std::ssize(all) - first));
      const Draw draw(fmt::format("{} {} {} {}", recipe.seed, recipe.tokens, text, first));
      if (text == "noise" || text == "prose") {
        visit(MakeNeedleTrial(material, recipe, tokens, some, draw));
      } else if (text == "squad" || text == "hotpot") {
        visit(MakeQaTrial(material, recipe, tokens, some, draw));
      } else if (text == "common") {
        visit(MakeCommonWordsTrial(material, tokens, draw));
      } else if (text == "frequent") {
        visit(MakeFrequentWordsTrial(material, tokens, draw));
      } else {
        visit(MakeLookupTrial(material, tokens, some, draw));
      }
    }
  }
}

}  // namespace longhaul::bench
