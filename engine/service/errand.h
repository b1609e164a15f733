#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/decode/read_context.h"
#include "engine/decode/shelf.h"
#include "engine/service/chat_texts.h"
#include "longhaul/service.h"

namespace longhaul {

// A call with all the work done that needs no model, so that a long one holds up no step.
class Errand {
 public:
  // On any thread, as a Prompter may be. Throws kBadInput.
  Errand(Runtime& runtime, ChatTexts& texts, Call call);

  int64_t replies() const { return replies_; }
  // Whether nobody has set a limit to its answers. They then get `bound`.
  bool open_ended() const;
  Options OptionsOf(int64_t reply, int64_t bound) const;
  uint64_t client() const { return client_; }
  bool starts_text() const { return text_ != nullptr && question_.answer_start.empty(); }

  // A reply's first stage. `context` is for the later ones. It and this outlive them all.
  std::unique_ptr<Job> MakeJob(Shelf& shelf, Completion& completion, bool mends,
                               std::optional<ReadContext>& context) const;

  // Gives a named context's files their paths within it.
  void ShortenPaths(std::vector<Source>& sources) const;

 private:
  void PrepareChat(ChatTexts& texts, const Call& call);

  Runtime& runtime_;
  Options options_;
  int64_t replies_;
  bool stores_;
  uint64_t client_;
  std::shared_ptr<const std::vector<int32_t>> tokens_;  // Of a raw prompt.
  // Of a chat.
  std::shared_ptr<const SharedText> text_;
  Question question_;
  Prompt prompt_;
};

// Refuses ids of a caller's that the model lacks.
void CheckGivenTokens(const Runtime& runtime, std::span<const int32_t> tokens);

}  // namespace longhaul
