#include "engine/decode/question.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/decode/answer_job.h"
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

// Runs a question once, to see where the model's copy heads look.
class ReadContext::VoteJob final : public Job {
 public:
  VoteJob(ReadContext& context, Completion& completion, std::string_view question,
          const Prompt& prompt)
      : Job(completion),
        context_(context),
        setup_(context.runtime_.setup()),
        question_(question),
        prompt_(context.runtime_, context.reading_, prompt.encoding.ids, prompt.question_begin),
        end_(prompt.question_end) {
    if (setup_.rules.top_k > 0 && setup_.rules.copy_lanes > 0) {
      blocks_ = setup_.rules.Candidates(end_ - 1);
    }
  }

  Claim claim() const override {
    return {prompt_.text.size(), completion().sampling().max_tokens,
            track_ ? track_->kv.tokens() : std::ssize(prompt_.text.shared)};
  }

  void Start(const Plan& /*plan*/) override {
    if (blocks_ == 0) return;
    peaks_ = Buffer(setup_.device(), setup_.rules.copy_lanes * row_bytes(), "the question's votes");
    const std::vector<float> zeros(blocks_);
    for (int64_t at = 0; at < peaks_.size(); at += row_bytes()) {
      setup_.device().CopyIn(peaks_.data() + at, zeros.data(), row_bytes());
    }
    track_.emplace(prompt_.Fork());
    track_->peak_votes = peaks_.As<float>();
    track_->peak_stride = blocks_;
  }

  Span Pending() override { return track_ ? prompt_.Rest(*track_, end_) : Span{}; }
  void Apply(const Span& /*span*/, int64_t /*first_row*/) override {}

  std::unique_ptr<Job> Finish() override {
    // By block of the index: each copy head's highest vote over the question, summed over them.
    std::vector<float> votes(blocks_);
    std::vector<float> peaks(blocks_);
    for (int64_t at = 0; at < peaks_.size(); at += row_bytes()) {
      setup_.device().CopyOut(peaks.data(), peaks_.data() + at, row_bytes());
      for (int64_t block = 0; block < blocks_; ++block) votes[block] += peaks[block];
    }
    const auto tokens = std::span(prompt_.text.own)
                            .subspan(prompt_.retrieve_from - std::ssize(prompt_.text.shared),
                                     end_ - prompt_.retrieve_from);
    const std::string passages = context_.Passages(tokens, votes, completion().answer());
    return context_.MakeAnswerJob(context_.Render(passages, question_), completion());
  }

 private:
  int64_t row_bytes() const { return blocks_ * int64_t{sizeof(float)}; }

  ReadContext& context_;
  const Setup& setup_;
  std::string question_;
  Continuation prompt_;
  int64_t end_;         // Of the question's tokens.
  int64_t blocks_ = 0;  // That can be voted for.
  Buffer peaks_;
  std::optional<Track> track_;
};

ReadContext::ReadContext(Runtime& runtime, Document document)
    : runtime_(runtime),
      document_(std::move(document)),
      body_(Trimmed(document_.text())),
      date_(std::time(nullptr)),
      plain_(Render({}, "?")),
      document_tokens_(TokenAt(plain_.encoding, plain_.document.end) -
                       TokenAt(plain_.encoding, plain_.document.begin)),
      reading_(std::make_shared<Reading>(Read())) {}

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
  prompt.passages_begin = TokenAt(prompt.encoding, prompt.document.end);
  // From the token that holds the question's first byte, which may start before it.
  prompt.question_begin =
      std::max<int64_t>(0, TokenAt(prompt.encoding, end - (asked.end - asked.begin) + 1) - 1);
  prompt.question_end = TokenAt(prompt.encoding, end);
  return prompt;
}

Reading ReadContext::Read() {
  const Rules& rules = runtime_.setup().rules;
  NoticeDroppedBytes(plain_.encoding, runtime_.reporter());
  const int64_t head_tokens = plain_.passages_begin;
  // With room for a question and its answer, so that a long read isn't followed by a refusal.
  const Plan plan = runtime_.Admit({head_tokens + QuestionAllowance(rules, head_tokens),
                                    runtime_.setup().config.sampling.max_tokens});
  return ReadDocument(
      runtime_, std::span(plain_.encoding.ids).first(RoundDown(head_tokens, rules.block_tokens)),
      plan);
}

std::string ReadContext::Passages(std::span<const int32_t> question, std::span<const float> votes,
                                  Answer& answer) const {
  const Rules& rules = runtime_.setup().rules;
  const PassageSearch search = {.prompt = plain_.text,
                                .encoding = &plain_.encoding,
                                .document = plain_.document,
                                .question = question,
                                .votes = votes,
                                .first_voted = rules.retention.sink_stripes,
                                .block_tokens = rules.block_tokens,
                                .budget_tokens = rules.reread_tokens};
  std::string passages;
  for (const ByteRange& passage : FindPassages(search)) {
    // The best goes last, next to the question.
    passages.insert(0, std::string(Slice(plain_.text, passage)).append(kGap));
    const int64_t offset = body_.begin - plain_.document.begin;
    for (Source& source : document_.Locate({passage.begin + offset, passage.end + offset})) {
      answer.sources.push_back(std::move(source));
    }
  }
  return passages;
}

std::unique_ptr<Job> ReadContext::MakeAnswerJob(const Prompt& prompt, Completion& completion) {
  Continuation continuation(runtime_, reading_, prompt.encoding.ids, prompt.question_begin);
  completion.answer().cached_tokens = std::ssize(continuation.text.shared);
  completion.answer().stats.read_tokens_per_s = reading_->tokens_per_s;
  return std::make_unique<AnswerJob>(runtime_, completion, std::move(continuation),
                                     prompt.passages_begin);
}

std::unique_ptr<Job> ReadContext::MakeJob(std::string_view question, Completion& completion) {
  if (completion.scores_prompt()) {
    throw Error(ErrorCode::kBadInput,
                "prompt_logprobs is for Generate: a context's text is not read again");
  }
  RequireUtf8(question, "the question");
  if (Slice(question, Trimmed(question)).empty()) {
    throw Error(ErrorCode::kBadInput, "the question is empty");
  }
  const Prompt prompt = Render({}, question);
  NoticeDroppedBytes(prompt.encoding, runtime_.reporter());
  const Rules& rules = runtime_.setup().rules;
  if (prompt.question_end > rules.exact_tokens && rules.reread_tokens > 0 && document_tokens_ > 0) {
    return std::make_unique<VoteJob>(*this, completion, question, prompt);
  }
  return MakeAnswerJob(prompt, completion);
}

Answer ReadContext::Ask(std::string_view question, const TextCallback& on_text,
                        const Options& options) {
  return RunAlone(runtime_, *this, question, on_text, options);
}

}  // namespace longhaul
