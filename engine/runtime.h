// One model with its caches: admits requests against the plan, and runs tokens through tracks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cache/block_cache.h"
#include "cache/disk_store.h"
#include "cache/key_index.h"
#include "engine/model/setup.h"
#include "engine/model/transformer.h"
#include "engine/plan/planner.h"
#include "engine/reporter.h"
#include "engine/retrieval/track.h"
#include "engine/search/searcher.h"
#include "engine/speculation/draft_model.h"
#include "engine/speculation/self_drafter.h"
#include "engine/speculation/speculator.h"
#include "engine/template/chat_template.h"
#include "engine/text/tokenizer.h"

namespace longhaul {

// What one sequence asks of the plan.
struct Claim {
  int64_t tokens = 0;  // Of its prompt.
  int64_t answer_tokens = 0;
  int64_t cached_tokens = 0;  // Those that are in the cache already, its own or shared.
  bool saves = false;         // It is a read that will be kept on disk.
  int64_t text_bytes = 0;     // As for Demand.
  int64_t saved_tokens = 0;   // Those that are known to be on the disk.
};

// Outlives its tracks. One thread runs it at a time: an Engine's caller, who holds mutex(), or a
// Service's own. Once a Service has loaded it, its callers' threads also use what no step changes:
// the setup, the tokenizer, the chat template, the reporter, Saves() and the store's folder.
class Runtime {
 public:
  // Called after each step with its first position and its rows.
  using StepCallback = std::function<void(int64_t position, int64_t rows)>;

  Runtime(const Config& config, const Monitor& monitor, Platform platform = {});

  // Plans for a sequence that will run alone, or refuses it. Then loads what it needs and sets the
  // caches' limits. No step is in progress.
  Plan Admit(const Claim& claim);
  // The same beside those that are running, but it gives nothing in place of a refusal.
  std::optional<Plan> TryAdmit(const Claim& claim, std::span<const Claim> beside);
  // Refuses a sequence that wouldn't fit even if the cache held only `resident_tokens`.
  void RequireFit(const Claim& claim, int64_t resident_tokens) const;
  // The most tokens that one sequence could have.
  int64_t MostTokens() const;
  // From now on, every plan has room for searching.
  void ReserveSearch() { planner_.ReserveSearch(); }
  // Of every track, in any tier.
  int64_t cached_tokens() const;

  // The most main memory that any plan has had.
  int64_t planned_bytes() const { return planned_bytes_; }

  // Refuses ids that the model has no embedding for.
  void CheckTokens(std::span<const int32_t> tokens) const;

  Track NewTrack() { return Track(Sequence(cache(), setup_.rules.retention)); }

  // As much of a span as one step can take, up to `rows` tokens, with the reach that it has there.
  // Its track is then ready for that step.
  Span Cut(Span span, int64_t rows);

  // Appends admitted tokens to a track: as document, unless they retrieve. With `logits`, each
  // step's can be had from transformer().
  void Feed(Track& track, std::span<const int32_t> tokens, Reach reach, bool logits,
            const StepCallback& on_step = {}, CopyProbe* probe = nullptr);

  // Readies a track that was forked or opened for more of a document. `tokens` start with its own.
  // It holds no blocks yet, and no step is in progress.
  void Rejoin(Track& track, std::span<const int32_t> tokens);

  // Brings a track's index up to date, if any admitted sequence needs one.
  void UpdateIndex(Track& track);

  // Null unless one does.
  const IndexLayout* index_layout() const { return indexes_ ? &*index_layout_ : nullptr; }

  // Whether saved reads are used, and whether new ones are kept. A folder that can't serve for
  // either costs a notice.
  bool FindsSaved() { return StoreAccess() != Access::kNone; }
  bool Saves() { return StoreAccess() == Access::kWrite; }
  // The claim for a read of `tokens`, less the room that it doesn't need because they are saved.
  // It looks for them only if the disk is short, and may load the weights to do so.
  Claim CreditSaved(Claim claim, std::span<const int32_t> tokens);
  // Lets later plans find what this model saves.
  void NoteWeights();
  // As the disk has them. Something has been admitted.
  std::vector<uint64_t> NameStripes(std::span<const int32_t> tokens) const;
  int64_t SavedTokens(std::span<const int32_t> tokens) const;

  const ChatTemplate& chat_template();
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::vector<int32_t>& end_tokens() const { return end_tokens_; }
  // Ids from here on are padding.
  int64_t candidates() const { return std::min(tokenizer_.size(), setup_.spec.vocab); }
  const Setup& setup() const { return setup_; }
  Reporter& reporter() { return reporter_; }
  Transformer& transformer() { return *transformer_; }
  Speculator& speculator() { return speculator_; }
  Searcher& searcher() { return searcher_; }
  DiskStore& disk() { return disk_; }
  // The one that the kernels read, and the one in main memory. On the CPU they are the same.
  BlockCache& cache() { return device_cache_ ? *device_cache_ : host_cache_; }
  const BlockCache& host_cache() const { return host_cache_; }
  std::mutex& mutex() { return mutex_; }

 private:
  enum class Access { kNone, kRead, kWrite };

  Access StoreAccess();
  Demand DemandOf(const Claim& claim, int64_t cached_tokens, std::span<const Claim> beside) const;
  std::optional<int64_t> step_rows() const;
  void Apply(const Demand& demand, const Sizing& sizing);
  void Load(int64_t step_rows, int64_t streamed_layers);
  std::vector<float> CopyScores();

  std::mutex mutex_;
  Reporter reporter_;
  Setup setup_;
  Tokenizer tokenizer_;
  std::vector<int32_t> end_tokens_;
  DraftModels drafts_;
  DiskStore disk_;
  Planner planner_;
  BlockCache host_cache_;
  std::optional<BlockCache> device_cache_;
  // Each is made by the first request that needs it.
  std::optional<ChatTemplate> chat_template_;
  std::unique_ptr<Transformer> transformer_;
  std::optional<IndexLayout> index_layout_;
  Speculator speculator_;
  std::optional<Access> access_;
  bool weights_noted_ = false;
  size_t loaded_drafts_ = 0;
  int64_t planned_bytes_ = 0;
  SelfDrafter* self_drafter_ = nullptr;  // The speculator's.
  // By the last plan.
  bool indexes_ = false;
  bool self_drafts_ = false;
  Searcher searcher_;  // Its thread uses the others, so it goes first.
};

}  // namespace longhaul
