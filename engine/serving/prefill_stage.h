#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cache/saved_index.h"
#include "engine/serving/completion.h"
#include "engine/serving/core.h"
#include "engine/serving/input.h"
#include "engine/serving/stage.h"

namespace longhaul {

// Of the tokens that a request prefills as document.
struct PrefillProgress {
  int64_t cached = 0;  // Those that it didn't have to.
  int64_t done = 0;
  int64_t total = 0;
};

// Makes the prefix of a prompt, from as much as the prefix cache or the disk has of it. One that is
// saved is written as it is made.
class PrefillStage final : public Stage {
 public:
  // The last three outlive it. If it `repairs`, it checks all the saved KV that it starts from.
  PrefillStage(Core& core, bool repairs, const Input& input, Completion& completion,
               PrefillProgress& progress);

  Claim claim() const override;
  bool Ready() override;
  void GoAlone() override { source_ = {}; }
  void Start() override;
  Span Pending() override;
  void Apply(const Span& span, int64_t first_row) override;
  void Abandon() override;
  // It may be longer than the prompt needs, unless the request only reads.
  std::shared_ptr<const Prefix> Finish();

  AttentionMode mode() const { return mode_; }
  // Whether it has started, and what it makes goes to the store.
  bool saving() const { return own_ != nullptr && claim_.saves; }

 private:
  void KeepSavedMode();
  bool Awaits() const;
  PrefixCache::Match ChooseSource();
  KvLayout Layout() const;
  void Foretell(int64_t cached, int64_t total) const;
  void OpenRuns();
  void LoadIndex();
  bool AddIndexPage();
  void SaveIndex();
  void FillStripe();
  void Report() const;

  Core& core_;
  const Model& model_;
  const Input& input_;
  Completion& completion_;
  PrefillProgress& progress_;
  const bool repairs_;
  std::span<const int32_t> tokens_;  // Whole stripes.
  AttentionMode mode_;
  bool mode_settled_ = false;
  bool finds_saved_;
  bool saves_;
  Claim claim_;  // But for what it shares.
  bool credited_ = false;
  PrefixCache::Match source_;
  int64_t common_tokens_ = 0;  // With any prefix in the cache.

  // Once it has started, either the source, if that has all of the tokens, or its own.
  std::shared_ptr<const Prefix> result_;
  std::shared_ptr<Prefix> own_;
  std::vector<uint64_t> names_;
  std::optional<SavedIndex> saved_index_;
  Stopwatch stopwatch_;
  int64_t steps_ = 0;
};

}  // namespace longhaul
