#include "tests/engine/template/recorded.h"

#include <nlohmann/json.hpp>

#include "io/file.h"
#include "io/json.h"

namespace longhaul::testing {

std::vector<RecordedCase> ReadRecorded(const std::string& section) {
  const std::filesystem::path folder = "tests/engine/template/data";
  const nlohmann::ordered_json all = ParseJson(ReadFile(folder / "recorded.json"), "recorded.json");
  std::vector<RecordedCase> cases;
  for (const auto& json : all.at(section)) {
    RecordedCase one{.group = json.value("group", ""),
                     .source = json.value("source", ""),
                     .add_generation_prompt = json.value("add_generation_prompt", true),
                     .ids = json.value("ids", std::vector<int32_t>())};
    if (json.contains("file")) one.source = ReadFile(folder / json.value("file", ""));
    if (!json.at("text").is_null()) one.text = json.value("text", "");
    for (const auto& conversation : all.at("conversations")) {
      if (conversation.value("name", "") != json.value("conversation", "dialogue")) continue;
      for (const auto& message : conversation.at("messages")) {
        one.messages.push_back({message.value("role", ""), message.value("content", "")});
      }
    }
    cases.push_back(std::move(one));
  }
  return cases;
}

}  // namespace longhaul::testing
