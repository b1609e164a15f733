// The files of --questions and --prompts.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul::cli {

struct Item {
  std::string text;
  std::string origin;  // For messages: "questions.txt:3".
  std::string fault;   // Why it can't be run, if it can't.
};

// `text` is UTF-8 with LF line ends: a JSON array, JSON Lines, or plain lines, of which the blank
// ones are skipped. A JSON item is a string, or an object with a "question", "prompt" or "text";
// its other members get a notice. Broken JSON is never taken for plain lines: a line of it is a
// fault of that item, and an array of it is an Error.
std::vector<Item> ParseBatch(std::string_view text, const std::filesystem::path& path,
                             const std::function<void(std::string_view)>& on_notice);

bool IsBlank(std::string_view text);
bool IsUtf8(std::string_view text);

}  // namespace longhaul::cli
