#include "engine/decode/prompter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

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
      date_(date ? *date : ChooseDate()) {
  plain_ = Render({}, {}, "?");
  NoticeDroppedBytes(plain_.encoding, runtime_.reporter());
  FindPieces();
  // Files that can be retired come from a named context, with which the first piece starts.
  for (const Document::File& file : document_.files()) {
    if (!file.retired || pieces_.empty()) continue;
    Retire({file.label + pieces_[0].shift, file.range.end + pieces_[0].shift});
  }
}

// A template may move a message, as some do the system's. One that it rewrites gets no votes.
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
    pieces_.push_back(
        {{begin, begin + own.end - own.begin}, begin - own.begin, part.role == "user"});
  }
  std::ranges::sort(pieces_, {}, [](const Piece& piece) { return piece.text.begin; });
}

void Prompter::Retire(ByteRange range) {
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
  return pieces_.empty() ? 0
                         : plain_.passages_begin - TokenAt(plain_.encoding, pieces_[0].text.begin);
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
  const std::vector<ByteRange>& asked_inside = document_.questions();
  const bool restated =
      !asked_inside.empty() && asked_inside.back().begin >= document_.files().back().range.begin;
  const bool apart = !passages.empty() || (restated && !question.empty());
  if (apart && !asking.empty() && !asking.ends_with('\n')) asking.append(kGap);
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

  Prompt prompt = {.encoding = Encode(rendered),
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

Prompt Prompter::Plain(std::span<const Turn> turns, const Question& question) const {
  const bool in_reach =
      question.restated && plain_.question_end <= runtime_.setup().rules.exact_tokens;
  return Render(turns, {}, in_reach ? std::string_view() : question.text);
}

// A long prompt starts as the blank one does, so only its end is tokenised: from a little before
// the two part, until some tokens in a row agree with those that are known.
Encoding Prompter::Encode(const RenderedPrompt& rendered) const {
  constexpr int64_t kOverlapBytes = 2048;
  constexpr int64_t kAgreeingTokens = 16;
  const Tokenizer& tokenizer = runtime_.tokenizer();
  const Encoding& known = plain_.encoding;
  const int64_t shared =
      std::ranges::mismatch(rendered.text, plain_.text).in1 - rendered.text.begin();
  if (shared < 2 * kOverlapBytes) return tokenizer.EncodePrompt(rendered.text, rendered.literal);

  int64_t cut = known.starts[TokenOver(known, shared - kOverlapBytes)];
  while (IsContinuation(rendered.text[cut])) --cut;
  std::vector<ByteRange> literal;
  for (const auto& [begin, end] : rendered.literal) {
    if (end > cut) literal.push_back({std::max(begin, cut) - cut, end - cut});
  }
  Encoding tail = tokenizer.EncodePrompt(std::string_view{rendered.text}.substr(cut), literal);
  for (int64_t& start : tail.starts) start += cut;
  for (int64_t own = 1; tail.dropped_bytes == 0 && own + kAgreeingTokens < std::ssize(tail.ids) &&
                        tail.starts[own + kAgreeingTokens] < shared;
       ++own) {
    const int64_t at = TokenAt(known, tail.starts[own]);
    const auto agree = [&](const auto& ours, const auto& theirs) {
      return at + kAgreeingTokens <= std::ssize(theirs) &&
             std::equal(&ours[own], &ours[own + kAgreeingTokens], &theirs[at]);
    };
    if (!agree(tail.ids, known.ids) || !agree(tail.starts, known.starts)) continue;
    const auto join = [&](auto& ours, const auto& theirs) {
      ours.erase(ours.begin(), ours.begin() + own);
      ours.insert(ours.begin(), theirs.begin(), theirs.begin() + at);
    };
    join(tail.ids, known.ids);
    join(tail.starts, known.starts);
    tail.dropped_bytes = known.dropped_bytes;
    return tail;
  }
  return tokenizer.EncodePrompt(rendered.text, rendered.literal);
}

std::vector<Vote> Prompter::Locate(std::span<const float> votes) const {
  constexpr size_t kMostBlocks = 16;
  const Rules& rules = runtime_.setup().rules;
  const std::vector<int64_t>& starts = plain_.encoding.starts;
  std::vector<Vote> places;
  for (const int32_t block : Best(votes, kMostBlocks)) {
    const int64_t token = (rules.retention.sink_stripes + block) * rules.block_tokens;
    if (token + rules.block_tokens >= std::ssize(starts)) continue;  // A chat's turns.
    for (const Piece& piece : pieces_) {
      const int64_t begin = std::max(piece.text.begin, starts[token]);
      const int64_t end = std::min(piece.text.end, starts[token + rules.block_tokens]);
      if (begin < end) places.push_back({{begin - piece.shift, end - piece.shift}, votes[block]});
    }
  }
  return places;
}

std::optional<int64_t> Prompter::TokensThrough(ByteRange part) const {
  for (const Piece& piece : pieces_) {
    const int64_t end = TrimmedIn(document_.text(), part).end + piece.shift;
    if (piece.text.begin < end && end <= piece.text.end) return TokenAt(plain_.encoding, end);
  }
  return std::nullopt;
}

Frame Prompter::frame() const {
  constexpr size_t kMostRemarkBytes = 200;
  const Rules& rules = runtime_.setup().rules;
  const Encoding& encoding = plain_.encoding;
  const auto text = std::find_if(pieces_.rbegin(), pieces_.rend(), [&](const Piece& piece) {
    return TokenAt(encoding, piece.text.end) - TokenAt(encoding, piece.text.begin) >
           rules.window_tokens();
  });
  if (text == pieces_.rend() || !text->is_users) return {};
  // Messages that go on from a named context stay in view. They are files with no label.
  int64_t last = text->text.end;
  const std::vector<Document::File>& files = document_.files();
  for (size_t i = files.size() - 1; i > 0 && files[i].label == files[i].range.begin; --i) {
    const int64_t before = files[i - 1].range.end + text->shift;
    if (before <= text->text.begin ||
        TokenAt(encoding, last) - TokenAt(encoding, before) > rules.window_tokens())
      break;
    last = std::min(last, before);
  }
  // So does a short last paragraph, which may be a remark of the user's.
  const std::string_view own = Slice(plain_.text, {text->text.begin, last});
  const std::string_view end = own.substr(own.size() - std::min(own.size(), kMostRemarkBytes));
  const size_t remark = end.size() - std::min(end.size(), end.rfind(kGap));
  // One token less, since what follows the text may merge with its last.
  const int64_t stripe =
      (TokenAt(encoding, last - static_cast<int64_t>(remark)) - 1) / rules.block_tokens;
  if (stripe * rules.block_tokens < rules.exact_tokens ||
      stripe < rules.retention.sink_stripes + rules.retention.window_stripes) {
    return {};
  }
  return {stripe,
          std::max<int64_t>(1, CeilDiv(TokenAt(encoding, text->text.begin), rules.block_tokens))};
}

}  // namespace longhaul
