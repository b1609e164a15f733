// What record.py recorded from `transformers`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/prompt/template/chat_template.h"

namespace longhaul::testing {

struct RecordedCase {
  std::string group;   // Of a construct.
  std::string source;  // Empty for the real model's cases, and only they have `ids`.
  std::vector<Message> messages;
  bool add_generation_prompt;
  std::optional<std::string> text;  // Absent if `transformers` fails.
  std::vector<int32_t> ids;
};

// `section` is "constructs", "chats" or "model".
std::vector<RecordedCase> ReadRecorded(const std::string& section);

}  // namespace longhaul::testing
