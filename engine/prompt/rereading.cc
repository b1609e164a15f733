#include "engine/prompt/rereading.h"

namespace longhaul {

Rereading Reread(const Prompter& prompter, const AttentionPolicy& policy,
                 const Tokenizer& tokenizer, const Passages& passages, const Chosen& chosen,
                 const Question& question, bool exact) {
  Rereading rereading = {Pack(passages, chosen, policy.reread_tokens, tokenizer),
                         prompter.Plain(question),
                         exact ? AttentionMode::kExact : AttentionMode::kRetrieve};
  Excerpts& excerpts = rereading.excerpts;
  // A model that has the whole text in reach still answers better with the right part repeated,
  // unless the text is short, or the question is about no one part.
  const bool helps = rereading.prompt.question_end > policy.exact_tokens ||
                     (!excerpts.weak && prompter.document_tokens() > policy.window_tokens());
  if (exact || !helps || excerpts.text.empty()) {
    excerpts.omitted = 0;
    return rereading;
  }
  rereading.prompt = prompter.Render(excerpts.text, question);
  if (excerpts.weak) return rereading;
  rereading.frame = prompter.frame();
  if (!policy.always_retrieves) rereading.mode = AttentionMode::kNear;
  return rereading;
}

}  // namespace longhaul
