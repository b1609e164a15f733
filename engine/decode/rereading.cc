#include "engine/decode/rereading.h"

namespace longhaul {

Rereading Reread(const Prompter& prompter, const Rules& rules, const Tokenizer& tokenizer,
                 const Passages& passages, const Chosen& chosen, std::span<const Turn> turns,
                 const Question& question, bool exact) {
  Rereading rereading = {Pack(passages, chosen, rules.reread_tokens, tokenizer),
                         prompter.Plain(turns, question), exact ? Reach::kExact : Reach::kRetrieve};
  Excerpts& excerpts = rereading.excerpts;
  // A model that has the whole text in reach still answers better with the right part repeated,
  // unless the text is short, or the question is about no one part.
  const bool helps = rereading.prompt.question_end > rules.exact_tokens ||
                     (!excerpts.weak && prompter.document_tokens() > rules.window_tokens());
  if (exact || !helps || excerpts.text.empty()) {
    excerpts.omitted = 0;
    return rereading;
  }
  rereading.prompt = prompter.Render(turns, excerpts.text, question);
  if (excerpts.weak) return rereading;
  rereading.frame = prompter.frame();
  if (!rules.always_retrieves) rereading.reach = Reach::kNear;
  return rereading;
}

}  // namespace longhaul
