#include "engine/cli/line_reader.h"

#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include "longhaul/error.h"

namespace longhaul::cli {
namespace {

constexpr int kHistoryLines = 1000;
constexpr size_t kMostLineBytes = 64 << 20;

const char* Prompt(EditLine* /*editor*/) { return "> "; }

// Empty if there is no home.
std::filesystem::path HistoryFile() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  if (state != nullptr && state[0] == '/') return std::filesystem::path(state) / "longhaul/history";
  if (home == nullptr || home[0] == '\0') return {};
  return std::filesystem::path(home) / ".local/state/longhaul/history";
}

std::optional<std::string> ReadPlainLine() {
  std::string line;
  int c = 0;
  while ((c = std::getchar()) != EOF && c != '\n' && line.size() < kMostLineBytes) {
    line += static_cast<char>(c);
  }
  if (c != EOF && c != '\n') throw Error(ErrorCode::kBadInput, "a line is longer than 64 MiB");
  const bool failed = std::ferror(stdin) != 0;
  std::clearerr(stdin);
  if (failed || (c == EOF && line.empty())) return std::nullopt;
  return line;
}

}  // namespace

LineReader::LineReader(bool keeps_history) {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0) return;
  // In any other locale, libedit would drop all that isn't ASCII.
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
  history_ = history_init();
  if (history_ != nullptr) editor_ = el_init("longhaul", stdin, stderr, stderr);
  if (editor_ == nullptr) return;
  HistEvent event;
  history(history_, &event, H_SETSIZE, kHistoryLines);
  history(history_, &event, H_SETUNIQUE, 1);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_PROMPT, Prompt);
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_SIGNAL, 1);  // It puts the terminal back, then passes the signal on.
  el_source(editor_, nullptr);
  if (keeps_history) history_file_ = HistoryFile();
  if (!history_file_.empty()) history(history_, &event, H_LOAD, history_file_.c_str());
}

LineReader::~LineReader() {
  if (editor_ != nullptr) el_end(editor_);
  if (history_ != nullptr) history_end(history_);
}

std::optional<std::string> LineReader::Read() {
  std::optional<std::string> line;
  int count = 0;
  if (editor_ == nullptr) {
    line = ReadPlainLine();
  } else if (const char* typed = el_gets(editor_, &count); typed != nullptr && count > 0) {
    line = typed;
  }
  if (!line) return line;
  while (line->ends_with('\n') || line->ends_with('\r')) line->pop_back();
  if (line->starts_with("\xEF\xBB\xBF")) line->erase(0, 3);
  if (editor_ == nullptr || line->empty()) return line;

  HistEvent event;
  history(history_, &event, H_ENTER, line->c_str());
  if (!history_file_.empty()) {
    std::error_code ignored;  // The history then lasts only for this run.
    std::filesystem::create_directories(history_file_.parent_path(), ignored);
    history(history_, &event, H_SAVE, history_file_.c_str());  // For its owner alone.
  }
  return line;
}

}  // namespace longhaul::cli
