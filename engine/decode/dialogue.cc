#include "engine/decode/dialogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/decode/question.h"
#include "engine/search/query.h"
#include "engine/text/boundary.h"

namespace longhaul {
namespace {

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

// An earlier turn's would match a follow-up better than any of the text. One that is longer, or
// only seemed to be the question, may have facts of its own.
bool IsOnlyAQuestion(std::string_view text) {
  text = Slice(text, Trimmed(text));
  return text.size() <= 200 && (text.ends_with('?') || text.ends_with("？"));
}

std::vector<std::string> EarlierQuestions(std::span<const ChatMessage> messages) {
  std::vector<std::string> questions;
  for (auto at = messages.rbegin() + 1;
       at != messages.rend() && questions.size() < Query::kMostEarlier; ++at) {
    if (at->role == "user") questions.emplace_back(Slice(at->content, FindQuestion(at->content)));
  }
  return questions;
}

}  // namespace

Dialogue LayOut(std::span<const ChatMessage> messages, const Document& opening) {
  Check(messages);
  const std::string_view last = messages.back().content;
  const ByteRange asked = FindQuestion(last);
  const bool restated = asked.end < std::ssize(last);
  Dialogue dialogue = {
      .question = {std::string(Slice(last, asked)), EarlierQuestions(messages), restated}};
  const ByteRange body = Trimmed(opening.text());
  dialogue.question.about_text =
      body.begin < body.end || std::ranges::any_of(messages, [](const ChatMessage& message) {
        return message.role == "user" && message.content.size() > kMostQuestionBytes;
      });
  std::string text = opening.text().substr(0, body.begin < body.end ? body.end : 0);
  std::vector<Document::File> files = opening.files();
  for (Document::File& file : files) {
    file.range = {std::min(file.range.begin, std::ssize(text)),
                  std::min(file.range.end, std::ssize(text))};
  }
  std::vector<ByteRange> questions;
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
    text.append(content, 0, i + 1 == messages.size() && !restated ? asked.begin : content.size());
    files.push_back({fmt::format("messages[{}]", i), begin, {begin, std::ssize(text)}});
    if (role == "user" && content.size() > kMostQuestionBytes) {
      const ByteRange own = FindQuestion(content);
      if (i + 1 == messages.size() ? restated : IsOnlyAQuestion(Slice(content, own))) {
        questions.push_back({begin + own.begin, begin + own.end});
      }
    }
    if (!joins) dialogue.parts.push_back({role, {begin}});
    dialogue.parts.back().text.end = std::ssize(text);
    joins = joins && role == "system";
  }
  dialogue.document = Document(std::move(text), std::move(files), std::move(questions));
  return dialogue;
}

}  // namespace longhaul
