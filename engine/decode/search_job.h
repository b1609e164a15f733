#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/decode/answer_job.h"
#include "engine/search/searcher.h"

namespace longhaul {

// Keeps a request's seat while the searcher's thread finds its passages. It feeds no tokens.
class SearchJob final : public Job {
 public:
  using NextStage = std::function<std::unique_ptr<Job>(std::shared_ptr<const SearchIndex>)>;

  SearchJob(Runtime& runtime, Completion& completion, Claim claim, SearchOrder order,
            NextStage next);

  Claim claim() const override { return claim_; }
  void Start(const Plan& plan) override;
  bool Busy(std::chrono::milliseconds patience) override;
  Span Pending() override { return {}; }
  void Apply(const Span& /*span*/, int64_t /*first_row*/) override {}
  std::unique_ptr<Job> Finish() override;

 private:
  Runtime& runtime_;
  Claim claim_;
  SearchOrder order_;
  NextStage next_;
  std::optional<SearchTask> task_;
};

// The files in which the runs of a reading keep the shards of their texts' search indexes.
std::vector<std::filesystem::path> SearchFilesOf(const Reading& reading);

// Adds the shards that those lack to the last of them. A failure costs a notice.
void SaveSearchIndex(Runtime& runtime, const Reading& reading, const SearchIndex& index);

}  // namespace longhaul
