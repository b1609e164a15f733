// One model with its caches: admits requests against the plan, and runs tokens through tracks.
#pragma once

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
#include "engine/template/chat_template.h"
#include "engine/text/tokenizer.h"

namespace longhaul {

// Outlives its tracks. One request at a time: callers hold mutex().
class Runtime {
 public:
  // Called after each step with its first position and its rows.
  using StepCallback = std::function<void(int64_t position, int64_t rows)>;

  Runtime(const Config& config, const Monitor& monitor, Platform platform = {});

  // Plans for a prompt and its answer, or refuses them. Then loads what they need and sets the
  // caches' limits. `shared_tokens` of the prompt belong to a context that is counted already.
  // No track is being fed.
  Plan Admit(int64_t tokens, int64_t answer_tokens, int64_t shared_tokens = 0);

  // Counts the tokens of the contexts that are alive.
  void AddContextTokens(int64_t tokens) { context_tokens_ += tokens; }

  Track NewTrack() { return Track(Sequence(cache(), setup_.rules.retention)); }

  // Appends admitted tokens to a track: as document, unless they retrieve. With `logits`, each
  // step's can be had from transformer().
  void Feed(Track& track, std::span<const int32_t> tokens, Reach reach, bool logits,
            const StepCallback& on_step = {});

  // Brings a track's index up to date, if the request that was last admitted retrieves.
  void UpdateIndex(Track& track);

  // Identifies everything but the tokens that shapes the bits of KV.
  uint64_t KvFingerprint() const;

  const ChatTemplate& chat_template();
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::vector<int32_t>& end_tokens() const { return end_tokens_; }
  const Setup& setup() const { return setup_; }
  Reporter& reporter() { return reporter_; }
  Transformer& transformer() { return *transformer_; }
  DiskStore& disk() { return disk_; }
  // The one that the kernels read, and the one in main memory. On the CPU they are the same.
  BlockCache& cache() { return device_cache_ ? *device_cache_ : host_cache_; }
  const BlockCache& host_cache() const { return host_cache_; }
  std::mutex& mutex() { return mutex_; }

 private:
  uint64_t ModelFingerprint() const;
  std::vector<float> CopyScores();

  std::mutex mutex_;
  Reporter reporter_;
  Setup setup_;
  Tokenizer tokenizer_;
  std::vector<int32_t> end_tokens_;
  Planner planner_;
  DiskStore disk_;
  BlockCache host_cache_;
  std::optional<BlockCache> device_cache_;
  // Each is made by the first request that needs it.
  std::optional<ChatTemplate> chat_template_;
  std::unique_ptr<Transformer> transformer_;
  std::optional<IndexLayout> index_layout_;
  bool retrieves_ = false;
  int64_t context_tokens_ = 0;
};

}  // namespace longhaul
