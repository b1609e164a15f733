#include "engine/decode/dialogue.h"

#include <fmt/core.h>

#include <utility>

#include "engine/text/boundary.h"

namespace longhaul {
namespace {

constexpr size_t kMostQuestionBytes = 1024;

void Check(std::span<const ChatMessage> messages) {
  for (size_t i = 0; i < messages.size(); ++i) {
    const std::string& role = messages[i].role;
    if (role != "system" && role != "user" && role != "assistant") {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("the role of messages[{}] must be system, user or assistant", i));
    }
    RequireUtf8(messages[i].content, fmt::format("messages[{}]", i));
  }
  if (messages.empty() || messages.back().role != "user") {
    throw Error(ErrorCode::kBadInput, "the last of the messages must be the user's");
  }
}

// The start of the paragraph that ends at `end`, or npos if that is before `earliest`.
size_t ParagraphStart(std::string_view text, size_t earliest, size_t end) {
  bool blank = true;  // The line after `at`.
  size_t start = std::string_view::npos;
  for (size_t at = end; at-- > earliest;) {
    if (text[at] != '\n') {
      blank = blank && (IsSpace(text[at]) || text[at] == '\r');
      continue;
    }
    if (blank && start != std::string_view::npos) return start;
    if (!blank) start = at + 1;
    blank = true;
  }
  return std::string_view::npos;
}

}  // namespace

size_t QuestionStart(std::string_view message) {
  const auto end = static_cast<size_t>(Trimmed(message).end);
  if (end <= kMostQuestionBytes) return 0;
  const size_t earliest = end - kMostQuestionBytes;
  const size_t last = ParagraphStart(message, earliest, end);
  if (last == std::string_view::npos) {
    return Snap(message.substr(0, end), static_cast<int64_t>(earliest), 1, kMostQuestionBytes - 64);
  }
  for (size_t start = last; start != std::string_view::npos;
       start = ParagraphStart(message, earliest, start)) {
    const std::string_view rest = message.substr(start);
    if (rest.find('?') != std::string_view::npos || rest.find("？") != std::string_view::npos) {
      return start;
    }
  }
  return last;
}

Dialogue LayOut(std::span<const ChatMessage> messages, const Document& opening) {
  Check(messages);
  const std::string_view last = messages.back().content;
  Dialogue dialogue = {.question = std::string(last.substr(QuestionStart(last)))};
  const ByteRange body = Trimmed(opening.text());
  std::string text = opening.text().substr(0, body.begin < body.end ? body.end : 0);
  std::vector<Document::File> files = opening.files();
  for (Document::File& file : files) {
    file.range = {std::min(file.range.begin, std::ssize(text)),
                  std::min(file.range.end, std::ssize(text))};
  }
  bool joins = !text.empty();  // The next message goes on with the user's first.
  if (joins) dialogue.parts.push_back({"user"});
  for (size_t i = 0; i < messages.size(); ++i) {
    const auto& [role, content] = messages[i];
    if (joins && role == "assistant") {
      dialogue.parts.back().text.end = std::ssize(text);
      joins = false;
    }
    if (joins) text += "\n\n";
    const int64_t begin = std::ssize(text);
    text.append(content, 0,
                content.size() - (i + 1 == messages.size() ? dialogue.question.size() : 0));
    files.push_back({fmt::format("messages[{}]", i), begin, {begin, std::ssize(text)}});
    if (!joins) dialogue.parts.push_back({role, {begin}});
    dialogue.parts.back().text.end = std::ssize(text);
    joins = joins && role == "system";
  }
  dialogue.document = Document(std::move(text), std::move(files));
  return dialogue;
}

}  // namespace longhaul
