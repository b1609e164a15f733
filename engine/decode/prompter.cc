#include "engine/decode/prompter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/retrieval/passages.h"
#include "engine/text/utf8.h"
#include "io/checksum.h"

namespace longhaul {
namespace {

constexpr std::string_view kGap = "\n\n";

// Templates may trim a message, by Python's idea of blank. What lies inside survives them all.
ByteRange Trimmed(std::string_view text) {
  const auto blank = [&](size_t at) {
    const char32_t c = CharAt(text, at);
    return IsWhiteSpace(c) || (c >= 0x1C && c <= 0x1F);
  };
  size_t begin = 0;
  size_t end = text.size();
  while (begin < end && blank(begin)) begin += CharBytes(text[begin]);
  while (begin < end && blank(PreviousChar(text, end))) end = PreviousChar(text, end);
  return {static_cast<int64_t>(begin), static_cast<int64_t>(end)};
}

std::string_view Slice(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

}  // namespace

Prompter::Prompter(Runtime& runtime, Document document, std::optional<std::time_t> date)
    : runtime_(runtime),
      document_(std::move(document)),
      body_(Trimmed(document_.text())),
      date_(date ? *date : ChooseDate()),
      plain_(Render({}, {}, "?")) {
  NoticeDroppedBytes(plain_.encoding, runtime_.reporter());
  const Rules& rules = runtime_.setup().rules;
  const int64_t offset = plain_.document.begin - body_.begin;
  for (const Document::File& file : document_.files()) {
    if (!file.retired) continue;
    const ByteRange& range =
        retired_.emplace_back(ByteRange{file.label + offset, file.range.end + offset});
    // A block with any of it goes. Its other tokens can still be found as a passage.
    const auto block = [&](int64_t stripe) {
      return static_cast<int32_t>(std::max<int64_t>(0, stripe - rules.retention.sink_stripes));
    };
    const BlockRange blocks = {
        block(TokenAt(plain_.encoding, range.begin) / rules.block_tokens),
        block(CeilDiv(TokenAt(plain_.encoding, range.end), rules.block_tokens))};
    if (!retired_blocks_.empty() && retired_blocks_.back().end >= blocks.begin) {
      retired_blocks_.back().end = blocks.end;
    } else if (blocks.begin < blocks.end) {
      retired_blocks_.push_back(blocks);
    }
  }
}

uint64_t Prompter::Opening() const {
  constexpr size_t kOpeningBytes = 128;
  return Checksum(
      std::as_bytes(std::span(Slice(document_.text(), body_).substr(0, kOpeningBytes))));
}

// The date comes before the document, so a new one would cost all that is saved of it.
std::time_t Prompter::ChooseDate() const {
  const std::time_t today = runtime_.setup().platform.now();
  const Message message = {"user", "?"};
  const auto sample = [&](std::time_t date) {
    return runtime_.chat_template().Render({&message, 1}, true, date).text;
  };
  constexpr std::time_t kOverAYear = 400 * 86'400 + 3661;
  if (body_.begin == body_.end || sample(today) == sample(today + kOverAYear) ||
      !runtime_.Saves()) {
    return today;
  }
  const File lock = runtime_.disk().folder().Lock();
  const std::vector<Run> runs = runtime_.disk().folder().Runs();
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    if (!run->header || run->header->label.opening != Opening()) continue;
    const std::time_t date = run->header->label.date;
    if (sample(date) != sample(today)) {
      runtime_.reporter().Notice(
          "the chat template tells the model the date, which stays that of the text's first read");
    }
    return date;
  }
  return today;
}

Label Prompter::label() const {
  const std::vector<Document::File>& files = document_.files();
  std::string source = files.empty() ? "(no text)" : files.front().path;
  if (files.size() > 1) source += fmt::format(" and {} more", files.size() - 1);
  return {runtime_.setup().ModelName(), source, date_, Opening()};
}

int64_t Prompter::document_tokens() const {
  return plain_.passages_begin - TokenAt(plain_.encoding, plain_.document.begin);
}

void Prompter::CheckQuestion(std::string_view question) {
  RequireUtf8(question, "the question");
  if (Slice(question, Trimmed(question)).empty()) {
    throw Error(ErrorCode::kBadInput, "the question is empty");
  }
}

Prompt Prompter::Render(std::span<const Turn> turns, std::string_view passages,
                        std::string_view question) const {
  std::vector<Message> messages = {{.role = "user"}};
  if (body_.begin < body_.end) {
    messages.back().content.append(Slice(document_.text(), {0, body_.end})).append(kGap);
  }
  for (const Turn& turn : turns) {
    messages.back().content.append(turn.question);
    messages.push_back({"assistant", turn.answer});
    messages.push_back({.role = "user"});
  }
  messages.back().content.append(passages).append(question);
  RenderedPrompt rendered = runtime_.chat_template().Render(messages, true, date_);

  const auto content = [](const Message& message) {
    return Slice(message.content, Trimmed(message.content));
  };
  const std::string_view text = rendered.text;
  const std::string_view last = content(messages.back());
  size_t first_at = std::string::npos;
  size_t last_at = std::string::npos;
  if (!rendered.literal.empty()) {
    last_at = first_at = text.find(content(messages.front()), rendered.literal.front().begin);
    if (!turns.empty()) last_at = text.substr(0, rendered.literal.back().end).rfind(last);
  }
  if (first_at == std::string::npos || last_at == std::string::npos) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the chat template of {} drops or rewrites the user's message",
                            runtime_.setup().files->name()));
  }
  const auto begin = static_cast<int64_t>(first_at);
  const auto end = static_cast<int64_t>(last_at + last.size());

  Prompt prompt = {.encoding = runtime_.tokenizer().EncodePrompt(rendered.text, rendered.literal)};
  prompt.document = {begin, begin + body_.end - body_.begin};
  // From the token that holds the question's first byte, which may start before it.
  const int64_t asked = std::ssize(Slice(question, Trimmed(question)));
  prompt.question_begin = std::max<int64_t>(0, TokenAt(prompt.encoding, end - asked + 1) - 1);
  prompt.question_end = TokenAt(prompt.encoding, end);
  prompt.passages_begin =
      TokenAt(prompt.encoding, turns.empty() ? prompt.document.end : static_cast<int64_t>(last_at));
  prompt.text = std::move(rendered.text);
  return prompt;
}

std::string Prompter::Reread(std::string_view question, std::span<const float> votes,
                             std::vector<Source>& sources) const {
  const Rules& rules = runtime_.setup().rules;
  const ByteRange literal = {0, std::ssize(question)};
  const Encoding asked = runtime_.tokenizer().EncodePrompt(question, {&literal, 1});
  const PassageSearch search = {.prompt = plain_.text,
                                .encoding = &plain_.encoding,
                                .document = plain_.document,
                                .question = question,
                                .question_encoding = &asked,
                                .votes = votes,
                                .first_voted = rules.retention.sink_stripes,
                                .block_tokens = rules.block_tokens,
                                .budget_tokens = rules.reread_tokens,
                                .retired = retired_};
  const Passages found = FindPassages(search);
  const int64_t offset = body_.begin - plain_.document.begin;
  for (const ByteRange& passage : found.passages) {
    for (Source& source : document_.Locate({passage.begin + offset, passage.end + offset})) {
      sources.push_back(std::move(source));
    }
  }
  std::string text;
  for (const std::vector<ByteRange>* list : {&found.keys, &found.passages}) {
    // The best goes last, next to the question.
    for (const ByteRange& range : *list)
      text.insert(0, std::string(Slice(plain_.text, range)).append(kGap));
  }
  return text;
}

}  // namespace longhaul
