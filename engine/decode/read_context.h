// A document that has been read, and questions about it.
#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/decode/batch.h"
#include "engine/decode/prompter.h"
#include "engine/decode/reader.h"
#include "engine/decode/vote_job.h"
#include "engine/runtime.h"
#include "engine/search/query.h"
#include "engine/text/document.h"
#include "longhaul/engine.h"

namespace longhaul {

struct ContextOptions {
  std::optional<std::time_t> date;  // As for Prompter.
  int64_t spare_bytes = 0;          // As for Saving.
  const Reading* base = nullptr;    // As for ReadDocument.
  // For the notice, if the text was expected to be on the disk and isn't.
  std::string why_unsaved;
  bool named = false;
};

// What questions about a text have found out, which serves all later ones.
struct SearchMemo {
  std::shared_ptr<const SearchIndex> index;
  bool index_saved = false;
  std::optional<std::vector<float>> blank_votes;
};

// Throws kBadInput if the model has no chat template.
PromptTools PromptToolsOf(Runtime& runtime);

// It is made, used and destroyed by the thread that runs its runtime.
class ReadContext final : public JobSource {
 public:
  ReadContext(Runtime& runtime, Document document, const ContextOptions& options = {});
  // For a prompter's head that has been read already. Unless it `stores`, it saves no search index.
  ReadContext(Runtime& runtime, std::shared_ptr<const Prompter> prompter,
              std::shared_ptr<const Reading> reading, std::shared_ptr<SearchMemo> memo,
              bool stores);
  ReadContext(const ReadContext&) = delete;
  ReadContext& operator=(const ReadContext&) = delete;

  bool starts_text() const override { return true; }
  std::unique_ptr<Job> MakeJob(std::string_view question, Completion& completion) override;
  void Mend() override;

  // For a question after some turns, which outlive the job, and of which `reading` has the start.
  std::unique_ptr<Job> MakeJob(std::span<const Turn> turns, std::shared_ptr<const Reading> reading,
                               std::string_view text, Completion& completion);

  // The same, given the question's prompt without passages.
  std::unique_ptr<Job> MakeJob(std::span<const Turn> turns, std::shared_ptr<const Reading> reading,
                               const Question& question, const Prompt& prompt,
                               Completion& completion);

  Answer Ask(std::string_view question, const TextCallback& on_text, const Options& options);

  // Unless the disk has it already.
  void SaveSearchIndex() const;

  int64_t tokens() const { return prompter_->document_tokens(); }
  // Of those, the ones that didn't have to be read, or that every question reads anyway.
  int64_t cached_tokens() const;
  const Prompter& prompter() const { return *prompter_; }
  const std::shared_ptr<const Reading>& reading() const { return reading_; }

 private:
  // What the later stages of a request need of its first.
  struct Asking {
    std::span<const Turn> turns;
    std::shared_ptr<const Reading> reading;
    Question question;
    Completion* completion = nullptr;
    Claim claim;
    bool out_of_reach = false;  // Of exact attention, so the language model helps to search.
  };

  SearchOrder OrderSearch() const;
  void Keep(std::shared_ptr<const SearchIndex> index);
  // The stages of a search, in order.
  std::unique_ptr<Job> MakeRankJob(const Asking& asking, std::span<const float> votes);
  std::unique_ptr<Job> MakeLikelihoodJob(const Asking& asking, std::vector<Ranking> rankings);
  std::unique_ptr<Job> MakeChoiceJob(const Asking& asking, std::vector<Ranking> rankings);

  Reading Read(const ContextOptions& options);
  void NoticeWhatIsSaved(const ContextOptions& options, const std::optional<Run>& earlier,
                         int64_t saved, int64_t total) const;
  Continuation Continue(const Prompt& prompt, std::shared_ptr<const Reading> reading) const;
  std::unique_ptr<Job> Discount(std::vector<float> votes, Completion& completion,
                                const VoteJob::NextStage& next);
  std::unique_ptr<Job> MakeAnswerJob(const Prompt& prompt, Continuation continuation,
                                     Completion& completion);

  Runtime& runtime_;
  std::shared_ptr<const Prompter> prompter_;
  std::shared_ptr<const Reading> reading_;
  bool stores_ = true;
  std::shared_ptr<SearchMemo> memo_ = std::make_shared<SearchMemo>();
};

}  // namespace longhaul
