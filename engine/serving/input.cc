#include "engine/serving/input.h"

#include <algorithm>
#include <utility>

namespace longhaul {

Input Input::Read(std::shared_ptr<const Text> text, DiskUse disk) {
  disk.finds = text->prompter->document_tokens() > 0;
  return {
      .kind = Kind::kRead, .text = std::move(text), .disk = std::move(disk), .keeps_prefix = true};
}

Input Input::Generate(const Model& model, std::vector<int32_t> tokens, Options options) {
  model.CheckTokens(tokens);
  return {.kind = Kind::kGenerate, .tokens = std::move(tokens), .options = std::move(options)};
}

Input Input::Ask(const Model& model, std::shared_ptr<const Text> text, Question question,
                 Options options) {
  Prompter::CheckScoring(options.prompt_logprobs);
  Prompt prompt = text->prompter->Plain(question);
  model.CheckTokens(prompt.tokens.own);
  return {.kind = Kind::kAsk,
          .text = std::move(text),
          .question = std::move(question),
          .prompt = std::move(prompt),
          .options = std::move(options)};
}

std::span<const int32_t> Input::ToPrefill(const AttentionPolicy& policy) const {
  if (kind == Kind::kAsk) return prompt.document();
  if (kind == Kind::kRead)
    return text != nullptr ? text->prompter->head() : std::span<const int32_t>(tokens);
  if (tokens.empty()) {
    throw Error(ErrorCode::kBadInput, "the prompt is empty, so there is nothing to continue");
  }
  // Nothing marks a question, so the last tokens stand for one. While attention is exact there is
  // nothing for them to retrieve, and the prompt is prefilled in the widest steps.
  const int64_t size = std::ssize(tokens);
  return std::span(tokens).first(
      std::min(std::max(size - policy.tail_tokens, policy.exact_tokens), size - 1));
}

AttentionMode Input::PrefillMode(const AttentionPolicy& policy) const {
  if (text != nullptr) return text->prompter->PrefillMode();
  return kind == Kind::kRead ? AttentionMode::kWindow : policy.PromptMode(std::ssize(tokens));
}

}  // namespace longhaul
