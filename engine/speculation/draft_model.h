#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cache/block_cache.h"
#include "engine/model/setup.h"
#include "engine/speculation/stepping_drafter.h"

namespace longhaul {

// A second, smaller model. It reads only a text's sink and its end, which has the passages and the
// question, and keeps only a window. So it costs the same for any document, and stays in memory.
// It may also be the prediction layer that came with the model. Of several GPUs, it is on the last.
class DraftModel {
 public:
  // Refuses a model whose tokens aren't the target's, if `tokenizer` is given. Loads no weights.
  DraftModel(const Setup& target, const Tokenizer* tokenizer, const std::string& path,
             Reporter& reporter);

  // The target's predictor.
  DraftModel(const Setup& target, Reporter& reporter);

  // Sizes the weights from their files, in place of the configuration. Many copies of a model
  // leave out the predictor that it names, and that then takes nothing and drafts nothing.
  void CheckWeights();

  void Declare(const Workload& workload, MemoryNeeds& needs) const;
  // For so many sequences, of at most `tokens` each.
  void SetLimits(int64_t step_rows, int64_t sequences, int64_t tokens);

  // The model outlives its drafter. It never writes to `disk`. Null if it is left out.
  std::unique_ptr<Drafter> Load(ModelRunner& target, int64_t candidates, DiskStore& disk);

 private:
  int64_t PoolBlocks(int64_t step_rows, int64_t sequences, int64_t tokens) const;

  Reporter& reporter_;
  Setup setup_;
  int64_t target_window_tokens_;
  int64_t most_depth_;
  int64_t weights_bytes_;
  bool left_out_ = false;
  std::unique_ptr<BlockCache> cache_;
};

using DraftModels = std::vector<std::unique_ptr<DraftModel>>;

// Those of speculation.drafts, or else the model's predictor, if the mode uses them.
DraftModels OpenDraftModels(const Setup& target, const Tokenizer* tokenizer, Reporter& reporter);

}  // namespace longhaul
