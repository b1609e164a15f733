#include "engine/decode/prompter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/retrieval/passages.h"
#include "engine/text/boundary.h"
#include "engine/text/utf8.h"
#include "io/checksum.h"

namespace longhaul {
namespace {

constexpr std::string_view kGap = "\n\n";

ByteRange TrimmedIn(std::string_view text, ByteRange range) {
  const ByteRange inside = Trimmed(Slice(text, range));
  return {range.begin + inside.begin, range.begin + inside.end};
}

}  // namespace

Prompter::Prompter(Runtime& runtime, Document document, std::optional<std::time_t> date,
                   std::vector<Part> parts)
    : runtime_(runtime),
      document_(std::move(document)),
      body_(Trimmed(document_.text())),
      gap_(parts.empty() && body_.begin < body_.end ? kGap : ""),
      parts_(parts.empty() ? std::vector<Part>{{"user", {0, gap_.empty() ? 0 : body_.end}}}
                           : std::move(parts)),
      date_(date ? *date : ChooseDate()),
      plain_(Render({}, {}, "?")) {
  NoticeDroppedBytes(plain_.encoding, runtime_.reporter());
  FindPieces();
  // Files that can be retired come from a named context, with which the first piece starts.
  for (const Document::File& file : document_.files()) {
    if (!file.retired || pieces_.empty()) continue;
    Retire({file.label + pieces_[0].shift, file.range.end + pieces_[0].shift});
  }
  for (size_t i = 1; i < pieces_.size(); ++i) {
    barred_.push_back({pieces_[i - 1].text.end, pieces_[i].text.begin});
  }
  std::ranges::sort(barred_, {}, &ByteRange::begin);
}

// A template may move a message, as some do the system's. One that it rewrites isn't searched.
void Prompter::FindPieces() {
  std::vector<ByteRange> places;
  for (const ByteRange& literal : plain_.literal) {
    if (literal.end <= plain_.last_message) places.push_back(TrimmedIn(plain_.text, literal));
  }
  for (const Part& part : parts_) {
    const ByteRange own = TrimmedIn(document_.text(), part.text);
    if (own.begin == own.end) continue;
    int64_t begin = plain_.last_message;
    if (&part != &parts_.back()) {
      const auto place =
          std::ranges::find(places, Slice(document_.text(), own),
                            [&](ByteRange range) { return Slice(plain_.text, range); });
      if (place == places.end()) continue;
      begin = place->begin;
      places.erase(place);
    }
    pieces_.push_back({{begin, begin + own.end - own.begin}, begin - own.begin});
  }
  std::ranges::sort(pieces_, {}, [](const Piece& piece) { return piece.text.begin; });
  searched_ = pieces_.empty() ? ByteRange{plain_.last_message, plain_.last_message}
                              : ByteRange{pieces_.front().text.begin, pieces_.back().text.end};
}

void Prompter::Retire(ByteRange range) {
  barred_.push_back(range);
  // A block with any of it goes. Its other tokens can still be found as a passage.
  const Rules& rules = runtime_.setup().rules;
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

uint64_t Prompter::Opening() const {
  constexpr size_t kOpeningBytes = 128;
  return TextChecksum(Slice(document_.text(), body_).substr(0, kOpeningBytes));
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
  return pieces_.empty() ? 0 : plain_.passages_begin - TokenAt(plain_.encoding, searched_.begin);
}

void Prompter::CheckQuestion(std::string_view question, bool scores_prompt) {
  if (scores_prompt) {
    throw Error(ErrorCode::kBadInput,
                "prompt_logprobs is for Generate: a context's text is not read again");
  }
  RequireUtf8(question, "the question");
  if (Slice(question, Trimmed(question)).empty()) {
    throw Error(ErrorCode::kBadInput, "the question is empty");
  }
}

Prompt Prompter::Render(std::span<const Turn> turns, std::string_view passages,
                        std::string_view question) const {
  std::vector<Message> messages;
  for (const Part& part : parts_) {
    messages.push_back({part.role, std::string(Slice(document_.text(), part.text))});
  }
  messages.back().content.append(gap_);
  for (const Turn& turn : turns) {
    messages.back().content.append(turn.question);
    messages.push_back({"assistant", turn.answer});
    messages.push_back({.role = "user"});
  }
  std::string& asking = messages.back().content;
  if (!passages.empty() && !asking.empty() && !asking.ends_with('\n')) asking.append(kGap);
  asking.append(passages).append(question);
  RenderedPrompt rendered = runtime_.chat_template().Render(messages, true, date_);

  const std::string_view last = Slice(messages.back().content, Trimmed(messages.back().content));
  const std::string_view text = rendered.text;
  const size_t last_at = rendered.literal.empty()
                             ? std::string::npos
                             : text.substr(0, rendered.literal.back().end).rfind(last);
  const std::string_view first =
      Slice(document_.text(), TrimmedIn(document_.text(), parts_[0].text));
  if (last_at == std::string::npos || (!turns.empty() && text.find(first) == std::string::npos)) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the chat template of {} drops or rewrites the user's message",
                            runtime_.setup().files->name()));
  }

  Prompt prompt = {.encoding = runtime_.tokenizer().EncodePrompt(rendered.text, rendered.literal),
                   .literal = std::move(rendered.literal),
                   .last_message = static_cast<int64_t>(last_at)};
  const int64_t end = prompt.last_message + std::ssize(last);
  // From the token that holds the question's first byte, which may start before it.
  const int64_t asked = std::ssize(Slice(question, Trimmed(question)));
  prompt.question_begin = std::max<int64_t>(0, TokenOver(prompt.encoding, end - asked));
  prompt.question_end = TokenAt(prompt.encoding, end);
  const ByteRange lead =
      turns.empty() ? TrimmedIn(document_.text(), parts_.back().text) : ByteRange{};
  prompt.passages_begin = TokenAt(prompt.encoding, prompt.last_message + lead.end - lead.begin);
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
                                .document = searched_,
                                .question = question,
                                .question_encoding = &asked,
                                .votes = votes,
                                .first_voted = rules.retention.sink_stripes,
                                .block_tokens = rules.block_tokens,
                                .budget_tokens = rules.reread_tokens,
                                .retired = barred_};
  const Passages found = FindPassages(search);
  for (const ByteRange& passage : found.passages) {
    const int64_t shift =
        std::ranges::upper_bound(pieces_, passage.begin, {}, [](const Piece& piece) {
          return piece.text.end;
        })->shift;
    for (Source& source : document_.Locate({passage.begin - shift, passage.end - shift})) {
      // A long line can hold several passages.
      const bool listed = std::ranges::any_of(sources, [&](const Source& other) {
        return other.path == source.path && other.first_line == source.first_line &&
               other.last_line == source.last_line;
      });
      if (!listed) sources.push_back(std::move(source));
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
