#include "engine/prompt/dialogue.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "engine/common/boundary.h"
#include "engine/prompt/question.h"
#include "engine/search/query.h"
#include "io/checksum.h"
#include "io/mix.h"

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
}

size_t FindAsking(std::span<const ChatMessage> messages) {
  for (const char* role : {"user", "system"}) {
    for (size_t i = messages.size(); i-- > 0;) {
      const ByteRange text = Trimmed(messages[i].content);
      if (messages[i].role == role && text.begin < text.end) return i;
    }
  }
  throw Error(ErrorCode::kBadInput, "the user's and the system's messages are missing or empty");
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

Dialogue::Dialogue(std::span<const ChatMessage> messages) {
  Check(messages);
  before_ = messages.first(FindAsking(messages) + 1);
  after_ = messages.subspan(before_.size());
  if (!after_.empty() && after_.back().role == "assistant") {
    answer_start_ = after_.back().content;
    after_ = after_.first(after_.size() - 1);
  }
  asked_ = FindQuestion(before_.back().content);
}

Question Dialogue::question(bool after_text) const {
  Question question = {std::string(Slice(before_.back().content, asked_)),
                       EarlierQuestions(before_), restated()};
  question.about_text =
      after_text || std::ranges::any_of(before_, [](const ChatMessage& message) {
        return message.role == "user" && message.content.size() > kMostQuestionBytes;
      });
  question.answer_start = answer_start_;
  return question;
}

std::string_view Dialogue::TextOf(size_t message) const {
  const std::string_view content = before_[message].content;
  return message + 1 < before_.size() || restated() ? content : content.substr(0, asked_.begin);
}

ChatText Dialogue::LayOut(const Document& opening, bool moves_system) const {
  constexpr size_t kMuchBytes = 4096;
  const ByteRange body = Trimmed(opening.text());
  const int64_t opening_bytes = body.begin < body.end ? body.end : 0;
  size_t bytes = opening_bytes;
  for (const ChatMessage& message : before_) bytes += message.content.size() + 2;
  std::string text;
  text.reserve(bytes);
  text.append(opening.text(), 0, opening_bytes);
  std::vector<Document::File> files = opening.files();
  for (Document::File& file : files) {
    file.range = {std::min(file.range.begin, opening_bytes),
                  std::min(file.range.end, opening_bytes)};
  }
  std::vector<Part> parts;
  std::vector<ByteRange> questions;
  // Whether the next message goes on with the user's first.
  bool joins = !text.empty() ||
               (moves_system && before_.size() > 1 && before_[0].role == "system" &&
                before_[1].role == "user" && TextOf(0).size() + TextOf(1).size() > kMuchBytes);
  if (joins) parts.push_back({"user"});
  for (size_t i = 0; i < before_.size(); ++i) {
    const auto& [role, content] = before_[i];
    if (joins && role == "assistant") {
      parts.back().text.end = std::ssize(text);
      joins = false;
    }
    if (joins && !text.empty()) text += "\n\n";
    const int64_t begin = std::ssize(text);
    text += TextOf(i);
    files.push_back({fmt::format("messages[{}]", i), begin, {begin, std::ssize(text)}});
    const bool asks = i + 1 == before_.size();
    if ((asks || role == "user") && content.size() > kMostQuestionBytes) {
      const ByteRange own = asks ? asked_ : FindQuestion(content);
      if (asks ? restated() : IsOnlyAQuestion(Slice(content, own))) {
        questions.push_back({begin + own.begin, begin + own.end});
      }
    }
    if (!joins) parts.push_back({role, {begin}});
    parts.back().text.end = std::ssize(text);
    joins = joins && role == "system";
  }
  std::vector<Message> after;
  for (const auto& [role, content] : after_) after.push_back({role, content});
  return {Document(std::move(text), std::move(files), std::move(questions)), std::move(parts),
          std::move(after)};
}

uint64_t Dialogue::TextId(uint64_t opening_id) const {
  // So that nobody can make a text with the id of another's.
  static const uint64_t kSecret = uint64_t{std::random_device()()} << 32 | std::random_device()();
  uint64_t id = kSecret ^ Mix(Mix(opening_id) + 2 * before_.size() + (restated() ? 1 : 0));
  const auto add = [&](std::string_view role, std::string_view text) {
    id = Checksum(std::as_bytes(std::span(text)), Checksum(std::as_bytes(std::span(role)), id));
  };
  for (size_t i = 0; i < before_.size(); ++i) add(before_[i].role, TextOf(i));
  for (const auto& [role, content] : after_) add(role, content);
  return id;
}

uint64_t Dialogue::ChatId(uint64_t opening_id) const {
  constexpr size_t kOpeningBytes = 4096;
  const auto size = [](const ChatMessage& message) { return message.content.size(); };
  const std::string_view longest = std::ranges::max_element(before_, {}, size)->content;
  return opening_id != 0 ? opening_id : TextChecksum(longest.substr(0, kOpeningBytes));
}

bool MovesSystemMessage(const ChatTemplate& chat_template) {
  const std::vector<Message> messages = {
      {"system", "rule-1"}, {"user", "turn-2"}, {"assistant", "turn-3"}, {"user", "turn-4"}};
  try {
    const std::string text = chat_template.Render(messages, true, 0).text;
    const size_t system = text.find("rule-1");
    return system != std::string::npos && system > text.find("turn-2");
  } catch (const Error&) {
    return false;  // It takes none.
  }
}

}  // namespace longhaul
