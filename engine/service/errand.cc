#include "engine/service/errand.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/decode/dialogue.h"
#include "engine/decode/generate.h"
#include "engine/decode/read_job.h"
#include "engine/saved/named.h"

namespace longhaul {
namespace {

// A template that tells the model the date gives a shorter chat today's, even though what is saved
// of it from another day is then of no use.
constexpr size_t kLeastDatedBytes = 32 << 10;

std::string RootOf(const Document& document) {
  if (document.files().empty()) return {};
  std::string_view root = document.files().front().path;
  for (const Document::File& file : document.files()) {
    root = {root.begin(), std::ranges::mismatch(root, file.path).in1};
  }
  return std::string(root.substr(0, root.rfind('/') + 1));
}

}  // namespace

void CheckGivenTokens(const Runtime& runtime, std::span<const int32_t> tokens) {
  const int64_t vocab = runtime.setup().spec.vocab;
  for (const int32_t token : tokens) {
    if (token >= 0 && token < vocab) continue;
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is not a token; the model's ids are 0 to {}", token, vocab - 1));
  }
}

Errand::Errand(Runtime& runtime, Call call)
    : runtime_(runtime),
      options_(std::move(call.options)),
      replies_(call.replies),
      stores_(call.store || runtime.setup().config.server.persist) {
  if (!options_.sampling) options_.sampling = runtime.setup().config.sampling;
  if (replies_ < 1) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("a call needs a reply or more, not {}", replies_));
  }
  if (call.messages.empty() && call.context.empty()) {
    CheckGivenTokens(runtime, call.tokens);
    tokens_ = std::make_shared<std::vector<int32_t>>(std::move(call.tokens));
  } else if (call.tokens.empty()) {
    PrepareChat(call);
  } else {
    throw Error(ErrorCode::kBadInput, "a raw prompt can't have messages or a context as well");
  }
}

void Errand::PrepareChat(const Call& call) {
  NamedText named;
  if (!call.context.empty()) named = LoadNamedText(runtime_, call.context);
  root_ = RootOf(named.document);
  Dialogue dialogue = LayOut(call.messages, named.document);
  question_ = std::move(dialogue.question);
  Prompter::CheckQuestion(question_.text, options_.prompt_logprobs);
  if (!named.date && dialogue.document.text().size() < kLeastDatedBytes) {
    named.date = runtime_.setup().platform.now();
  }
  prompter_ = std::make_shared<Prompter>(runtime_, std::move(dialogue.document), named.date,
                                         std::move(dialogue.parts));
  prompt_ = prompter_->Plain({}, question_);
  runtime_.CheckTokens(prompt_.encoding.ids);
}

void Errand::ShortenPaths(std::vector<Source>& sources) const {
  for (Source& source : sources) {
    if (source.path.starts_with(root_)) source.path.erase(0, root_.size());
  }
}

Options Errand::OptionsOf(int64_t reply) const {
  Options options = options_;
  if (options.sampling) options.sampling->seed += reply;
  return options;
}

std::unique_ptr<Job> Errand::MakeJob(Shelf& shelf, Completion& completion, bool mends,
                                     std::optional<ReadContext>& context) const {
  const DiskUse disk = {stores_, mends};
  if (prompter_ == nullptr) return MakePromptJob(runtime_, shelf, completion, tokens_, disk);
  const Rules& rules = runtime_.setup().rules;
  ReadJob::Order order = {
      .prompt = prompt_.encoding.ids,
      .document_tokens = prompt_.document_end(),
      .added_tokens = prompt_.question_end > std::min(rules.exact_tokens, rules.window_tokens())
                          ? rules.reread_tokens
                          : 0,
      .label = prompter_->label(),
      .disk = disk};
  order.next = [this, &completion, &context](const std::shared_ptr<const Reading>& reading) {
    return context.emplace(runtime_, prompter_, reading, stores_)
        .MakeJob({}, reading, question_, prompt_, completion);
  };
  return std::make_unique<ReadJob>(runtime_, shelf, completion, std::move(order));
}

}  // namespace longhaul
