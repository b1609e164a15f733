#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/decode/read_context.h"

namespace longhaul {

// Turns over a document. Before each question, the last one and its answer are read as document,
// without their passages. So an answer depends on the turns' text alone. They are never saved.
//
// The engine's mutex is held while it is used and destroyed.
class Conversation final : private JobSource {
 public:
  Conversation(Runtime& runtime, std::shared_ptr<ReadContext> context);

  // One that fails leaves no turn.
  Answer Ask(std::string_view question, const TextCallback& on_text, const Options& options);
  void Restart();
  // Appends files to the document. The turns stay.
  void Add(const Document& more);

  const ReadContext& context() const { return *context_; }

 private:
  bool starts_text() const override { return true; }
  std::unique_ptr<Job> MakeJob(std::string_view question, Completion& completion) override;
  void Mend() override { context_->Mend(); }

  Runtime& runtime_;
  std::shared_ptr<ReadContext> context_;
  std::vector<Turn> turns_;
  std::shared_ptr<const Reading> reading_;  // The context's, and then as many turns as were read.
};

}  // namespace longhaul
