#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "engine/search/searcher.h"
#include "engine/serving/stage.h"

namespace longhaul {

// Keeps a request's seat while the searcher's thread works for it. It feeds no tokens.
class SearchStage final : public Stage {
 public:
  SearchStage(Searcher& searcher, Reporter& reporter, Claim claim, SearchOrder order)
      : searcher_(searcher), reporter_(reporter), claim_(claim), order_(std::move(order)) {}

  Claim claim() const override { return claim_; }
  void Start() override { task_.emplace(searcher_.Submit(std::move(order_))); }

  bool Busy(std::chrono::milliseconds patience) override {
    if (!task_) return false;
    task_->Report(reporter_);
    return !task_->Wait(patience);
  }

  // Throws what the search did.
  std::shared_ptr<const SearchIndex> Finish() { return task_->Finish(reporter_); }

 private:
  Searcher& searcher_;
  Reporter& reporter_;
  Claim claim_;
  SearchOrder order_;
  std::optional<SearchTask> task_;
};

}  // namespace longhaul
