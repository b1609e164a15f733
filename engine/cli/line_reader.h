#pragma once

#include <filesystem>
#include <optional>
#include <string>

struct editline;
struct history;

namespace longhaul::cli {

// Lines of standard input. A terminal gets a prompt on stderr, editing and history, from libedit.
class LineReader {
 public:
  // With `keeps_history`, that lasts from one run to the next.
  explicit LineReader(bool keeps_history);
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  bool interactive() const { return editor_ != nullptr; }

  // Without its line end. Nothing at the end of the input, or after an interrupt.
  std::optional<std::string> Read();

 private:
  ::editline* editor_ = nullptr;
  struct ::history* history_ = nullptr;
  std::filesystem::path history_file_;
};

}  // namespace longhaul::cli
