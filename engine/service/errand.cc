#include "engine/service/errand.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/decode/generate.h"
#include "engine/decode/read_job.h"

namespace longhaul {

void CheckGivenTokens(const Runtime& runtime, std::span<const int32_t> tokens) {
  const int64_t vocab = runtime.setup().spec.vocab;
  for (const int32_t token : tokens) {
    if (token >= 0 && token < vocab) continue;
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is not a token; the model's ids are 0 to {}", token, vocab - 1));
  }
}

Errand::Errand(Runtime& runtime, ChatTexts& texts, Call call)
    : runtime_(runtime),
      options_(std::move(call.options)),
      replies_(call.replies),
      stores_(call.store || runtime.setup().config.server.persist),
      client_(call.client != 0 ? call.client : reinterpret_cast<uintptr_t>(this)) {
  SamplingSettings sampling = options_.sampling.value_or(runtime.setup().config.sampling);
  sampling.stop_loops = false;
  options_.sampling = std::move(sampling);
  if (replies_ < 1) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("a call needs a reply or more, not {}", replies_));
  }
  if (call.messages.empty() && call.context.empty()) {
    CheckGivenTokens(runtime, call.tokens);
    tokens_ = std::make_shared<std::vector<int32_t>>(std::move(call.tokens));
  } else if (call.tokens.empty()) {
    PrepareChat(texts, call);
  } else {
    throw Error(ErrorCode::kBadInput, "a raw prompt can't have messages or a context as well");
  }
}

void Errand::PrepareChat(ChatTexts& texts, const Call& call) {
  Prompter::CheckScoring(options_.prompt_logprobs);
  const Dialogue dialogue(call.messages);
  text_ = texts.Get(call.context, dialogue);
  question_ = dialogue.question();
  question_.about_text = question_.about_text || !call.context.empty();
  prompt_ = text_->prompter->Plain({}, question_);
  runtime_.CheckTokens(prompt_.tokens.own);
}

void Errand::ShortenPaths(std::vector<Source>& sources) const {
  for (Source& source : sources) {
    if (source.path.starts_with(text_->root)) source.path.erase(0, text_->root.size());
  }
}

bool Errand::open_ended() const {
  return options_.sampling && options_.sampling->max_tokens == SamplingSettings::kAutoCount;
}

Options Errand::OptionsOf(int64_t reply, int64_t bound) const {
  Options options = options_;
  if (!options.sampling) return options;
  options.sampling->seed += reply;
  if (open_ended()) options.sampling->max_tokens = bound;
  return options;
}

std::unique_ptr<Job> Errand::MakeJob(Shelf& shelf, Completion& completion, bool mends,
                                     std::optional<ReadContext>& context) const {
  const DiskUse disk = {stores_, mends};
  if (text_ == nullptr) return MakePromptJob(runtime_, shelf, completion, tokens_, disk);
  const Rules& rules = runtime_.setup().rules;
  const bool may_reread =
      prompt_.question_end > std::min(rules.exact_tokens, rules.window_tokens());
  ReadJob::Order order = {
      .document = prompt_.document(),
      .prompt_tokens = prompt_.tokens.size() + (may_reread ? rules.reread_tokens : 0),
      .label = text_->prompter->label(),
      .disk = disk,
      .companion = text_};
  order.next = [this, &completion, &context](const std::shared_ptr<const Reading>& reading) {
    return context.emplace(runtime_, text_->prompter, reading, text_->memo, stores_)
        .MakeJob({}, reading, question_, prompt_, completion);
  };
  return std::make_unique<ReadJob>(runtime_, shelf, completion, std::move(order));
}

}  // namespace longhaul
