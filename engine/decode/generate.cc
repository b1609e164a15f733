#include "engine/decode/generate.h"

#include <algorithm>
#include <utility>

#include "engine/decode/answer_job.h"
#include "engine/text/utf8.h"

namespace longhaul {

std::unique_ptr<Job> MakePromptJob(Runtime& runtime, Shelf& shelf, Completion& completion,
                                   std::shared_ptr<const std::vector<int32_t>> tokens,
                                   DiskUse disk) {
  if (tokens->empty()) {
    throw Error(ErrorCode::kBadInput, "the prompt is empty, so there is nothing to continue");
  }
  runtime.CheckTokens(*tokens);
  // Nothing marks a question, so the last tokens stand for one. While attention is exact there is
  // nothing for them to retrieve, and the prompt is read in the widest steps.
  const Rules& rules = runtime.setup().rules;
  const int64_t size = std::ssize(*tokens);
  const int64_t tail =
      std::clamp<int64_t>(std::max(size - rules.tail_tokens, rules.exact_tokens), 0, size - 1);
  ReadJob::Order order = {.document = std::span(*tokens).first(tail),
                          .prompt_tokens = size,
                          .scored = *tokens,
                          .label = {runtime.setup().ModelName(), "(a prompt)"},
                          .disk = disk};
  order.next = [&runtime, &completion, tokens = std::move(tokens),
                tail](std::shared_ptr<const Reading> reading) {
    Continuation rest(runtime, std::move(reading), {*tokens}, tail);
    rest.reach = completion.reach();
    completion.answer().cached_tokens = completion.read().cached;
    return std::make_unique<AnswerJob>(runtime, completion, std::move(rest), tail);
  };
  return std::make_unique<ReadJob>(runtime, shelf, completion, std::move(order));
}

std::unique_ptr<Job> Prompts::MakeJob(std::string_view text, Completion& completion) {
  RequireUtf8(text, "the prompt");
  runtime_.RequireFit({.text_bytes = std::ssize(text)}, 0);
  Encoding encoding = runtime_.tokenizer().EncodeText(text);
  NoticeDroppedBytes(encoding, runtime_.reporter());
  return MakePromptJob(runtime_, shelf_, completion,
                       std::make_shared<std::vector<int32_t>>(std::move(encoding.ids)),
                       {.mends = mends_});
}

Answer Generate(Runtime& runtime, std::string_view prompt, const TextCallback& on_text,
                const Options& options) {
  Prompts prompts(runtime);
  return RunAlone(runtime, prompts, prompt, on_text, options);
}

}  // namespace longhaul
