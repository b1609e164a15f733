#include "engine/decode/question.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/decode/completion.h"
#include "engine/text/utf8.h"

namespace longhaul {
namespace {

constexpr std::string_view kGap = "\n\n";
constexpr int64_t kUsualQuestionTokens = 128;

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

ReadContext::ReadContext(Runtime& runtime, Document document)
    : runtime_(runtime),
      document_(std::move(document)),
      body_(Trimmed(document_.text())),
      date_(std::time(nullptr)),
      reading_(Read()) {
  runtime_.AddContextTokens(std::ssize(read_tokens_));
}

ReadContext::~ReadContext() { runtime_.AddContextTokens(-std::ssize(read_tokens_)); }

int64_t ReadContext::QuestionAllowance(const Rules& rules, int64_t document_tokens) {
  const bool rereads = document_tokens + kUsualQuestionTokens > rules.exact_tokens;
  return kUsualQuestionTokens + (rereads ? std::min(rules.reread_tokens, document_tokens) : 0);
}

ReadContext::Prompt ReadContext::Render(std::string_view passages, std::string_view question) {
  Message message = {.role = "user"};
  if (body_.begin < body_.end)
    message.content.append(Slice(document_.text(), {0, body_.end})).append(kGap);
  message.content.append(passages).append(question);
  RenderedPrompt rendered = runtime_.chat_template().Render({&message, 1}, true, date_);

  const std::string_view content = Slice(message.content, Trimmed(message.content));
  const size_t at = rendered.literal.empty()
                        ? std::string::npos
                        : rendered.text.find(content, rendered.literal.front().begin);
  if (at == std::string::npos) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the chat template of {} drops or rewrites the user's message",
                            runtime_.setup().files->name()));
  }
  const auto begin = static_cast<int64_t>(at);
  const int64_t end = begin + std::ssize(content);
  const ByteRange asked = Trimmed(question);

  Prompt prompt = {.encoding = runtime_.tokenizer().EncodePrompt(rendered.text, rendered.literal)};
  prompt.text = std::move(rendered.text);
  prompt.document = {begin, begin + body_.end - body_.begin};
  // From the token that holds the question's first byte, which may start before it.
  prompt.question_begin =
      std::max<int64_t>(0, TokenAt(prompt.encoding, end - (asked.end - asked.begin) + 1) - 1);
  prompt.question_end = TokenAt(prompt.encoding, end);
  return prompt;
}

Reading ReadContext::Read() {
  const Rules& rules = runtime_.setup().rules;
  int64_t head_tokens = 0;
  {
    const Prompt prompt = Render({}, "?");
    NoticeDroppedBytes(prompt.encoding, runtime_.reporter());
    head_tokens = TokenAt(prompt.encoding, prompt.document.end);
    document_tokens_ = head_tokens - TokenAt(prompt.encoding, prompt.document.begin);
    const auto first = prompt.encoding.ids.begin();
    read_tokens_.assign(first, first + RoundDown(head_tokens, rules.block_tokens));
  }
  // With room for a question and its answer, so that a long read isn't followed by a refusal.
  const Plan plan = runtime_.Admit(head_tokens + QuestionAllowance(rules, head_tokens),
                                   runtime_.setup().config.sampling.max_tokens);
  return ReadDocument(runtime_, read_tokens_, plan);
}

Track ReadContext::Fork(const Prompt& prompt, int64_t answer_tokens) {
  const std::vector<int32_t>& ids = prompt.encoding.ids;
  const int64_t common = std::mismatch(read_tokens_.begin(), read_tokens_.end(), ids.begin(),
                                       ids.begin() + prompt.question_begin)
                             .first -
                         read_tokens_.begin();
  const int64_t block_tokens = runtime_.setup().rules.block_tokens;
  runtime_.Admit(std::ssize(ids), answer_tokens, RoundDown(common, block_tokens));
  return reading_.track.Fork(common / block_tokens);
}

// By block of the index: each copy head's highest vote over the question's tokens, summed over the
// copy heads.
std::vector<float> ReadContext::Votes(const Prompt& prompt) {
  const Setup& setup = runtime_.setup();
  const int64_t blocks = setup.rules.Candidates(prompt.question_end - 1);
  if (setup.rules.top_k == 0 || setup.rules.copy_lanes == 0 || blocks == 0) return {};
  Track track = Fork(prompt, 0);
  std::vector<float> peaks(blocks);
  const int64_t row_bytes = blocks * int64_t{sizeof(float)};
  const Buffer all(setup.device(), setup.rules.copy_lanes * row_bytes, "the question's votes");
  for (int64_t at = 0; at < all.size(); at += row_bytes) {
    setup.device().CopyIn(all.data() + at, peaks.data(), row_bytes);
  }
  track.peak_votes = all.As<float>();
  track.peak_stride = blocks;
  const std::span<const int32_t> ids = prompt.encoding.ids;
  runtime_.Feed(track, ids.first(prompt.question_begin).subspan(track.kv.tokens()), Reach::kWindow,
                false);
  runtime_.Feed(track, ids.first(prompt.question_end).subspan(prompt.question_begin),
                Reach::kRetrieve, false);

  std::vector<float> votes(blocks);
  for (int64_t at = 0; at < all.size(); at += row_bytes) {
    setup.device().CopyOut(peaks.data(), all.data() + at, row_bytes);
    for (int64_t block = 0; block < blocks; ++block) votes[block] += peaks[block];
  }
  return votes;
}

Answer ReadContext::Ask(std::string_view question, const TextCallback& on_text,
                        const Options& options) {
  if (options.prompt_logprobs) {
    throw Error(ErrorCode::kBadInput,
                "prompt_logprobs is for Generate: a context's text is not read again");
  }
  Completion completion(runtime_, options);
  RequireUtf8(question, "the question");
  if (Slice(question, Trimmed(question)).empty())
    throw Error(ErrorCode::kBadInput, "the question is empty");
  const Rules& rules = runtime_.setup().rules;
  Answer& answer = completion.answer();

  Prompt prompt = Render({}, question);
  NoticeDroppedBytes(prompt.encoding, runtime_.reporter());
  if (prompt.question_end > rules.exact_tokens && rules.reread_tokens > 0 && document_tokens_ > 0) {
    const std::vector<float> votes = Votes(prompt);
    const std::span<const int32_t> ids = prompt.encoding.ids;
    std::string passages;
    for (const ByteRange& passage :
         FindPassages({.prompt = prompt.text,
         .encoding = &prompt.encoding,
         .document = prompt.document,
         .question = ids.first(prompt.question_end).subspan(prompt.question_begin),
         .votes = votes,
         .first_voted = rules.retention.sink_stripes,
         .block_tokens = rules.block_tokens,
         .budget_tokens = rules.reread_tokens})) {
      // The best goes last, next to the question.
      passages.insert(0, std::string(Slice(prompt.text, passage)).append(kGap));
      const int64_t offset = body_.begin - prompt.document.begin;
      for (Source& source : document_.Locate({passage.begin + offset, passage.end + offset})) {
        answer.sources.push_back(std::move(source));
      }
    }
    prompt = {};  // A long prompt isn't held twice.
    prompt = Render(passages, question);
  }

  Track track = Fork(prompt, completion.sampling().max_tokens);
  answer.cached_tokens = track.kv.tokens();
  answer.stats.read_tokens_per_s = reading_.tokens_per_s;
  return completion.Finish(track, prompt.encoding.ids, prompt.question_begin, true, on_text);
}

}  // namespace longhaul
