#include "engine/speculation/draft_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/settings/field.h"
#include "engine/settings/speculation_modes.h"
#include "engine/speculation/predictor_drafter.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

Config ConfigOf(const Setup& target, const std::string& path) {
  const AttentionPolicy& policy = target.policy;
  Config config = target.config;
  config.model.path = path;
  config.attention = {
      .exact_tokens = 0,
      .block_tokens = policy.block_tokens,
      .sink_tokens = policy.retention.sink_stripes * policy.block_tokens,
      .window_tokens = std::min(
          kMaxCount, policy.retention.window_stripes * policy.block_tokens + policy.reread_tokens),
      .top_k = 0,
      .copy_heads = 0};
  config.speculation = {.mode = "off"};
  return config;
}

Platform PlatformOf(const Setup& target, std::shared_ptr<ModelFiles> files = nullptr) {
  Platform platform = target.platform;
  platform.files = std::move(files);
  platform.stored_type.reset();
  platform.earlier_gpus.clear();
  platform.cuts.clear();
  return platform;
}

// Either may have more ids than the other, such as padding or tokens added for chat.
void RequireSameTokens(const Setup& target, const Tokenizer& ours, const Setup& draft) {
  const std::string start =
      fmt::format("{} can't draft for {}", draft.files->name(), target.files->name());
  const Tokenizer theirs = LoadTokenizer(*draft.files);
  for (int32_t id = 0; id < std::min(ours.size(), theirs.size()); ++id) {
    const std::string wanted = ours.TokenBytes(id);
    const std::string found = theirs.TokenBytes(id);
    if (wanted == found || wanted.empty() || found.empty()) continue;
    throw Error(
        ErrorCode::kBadInput,
        fmt::format("{}: its token {} is {}, not {}; choose a draft with the same tokenizer", start,
                    id, ShowValue(found), ShowValue(wanted)));
  }
  const int64_t used = std::min(ours.size(), target.spec.vocab);
  if (draft.spec.vocab >= used) return;
  throw Error(ErrorCode::kBadInput,
              fmt::format("{}: its vocab_size is {}, and there are {} tokens; choose a draft with "
                          "the same tokenizer",
                          start, draft.spec.vocab, used));
}

class ModelDrafter final : public SteppingDrafter {
 public:
  ModelDrafter(const Setup& setup, Weights weights, int64_t step_rows, int64_t candidates,
               int64_t target_window_tokens, BlockCache& cache, Reporter& reporter)
      : SteppingDrafter(setup, candidates),
        setup_(setup),
        runner_(setup, std::move(weights), step_rows),
        target_window_tokens_(target_window_tokens),
        cache_(cache),
        reporter_(reporter) {}

 private:
  // The sequence has the text's sink, then the rest of it less `skipped` tokens.
  struct Excerpt final : State {
    std::optional<Sequence> seq;
    int64_t skipped = 0;
  };

  ModelRunner& runner() override { return runner_; }
  bool Serves(const DraftContext& /*context*/) const override { return !broken_; }
  std::unique_ptr<State> MakeState() override { return std::make_unique<Excerpt>(); }
  void End(DraftContext& /*context*/, State& /*state*/) override {}
  AttentionMode mode() const override { return AttentionMode::kWindow; }

  void OnNotFinite() override {
    broken_ = true;
    reporter_.Notice(fmt::format(
        "{} no longer drafts, since its logits are not finite; its weights may be damaged",
        setup_.files->name()));
  }

  Sequence& Begin(DraftContext& context, State& state) override {
    auto& excerpt = static_cast<Excerpt&>(state);
    const Transcript& text = context.text;
    const AttentionPolicy& policy = setup_.policy;
    const int64_t sink = policy.retention.sink_stripes * policy.block_tokens;
    const int64_t window = policy.retention.window_stripes * policy.block_tokens;
    // After a long rest, starting again is less work than catching up.
    if (!excerpt.seq || text.size() - excerpt.skipped - excerpt.seq->kv.tokens() > window) {
      const int64_t from = std::min(context.passages_begin, text.size() - target_window_tokens_);
      excerpt.skipped = std::max<int64_t>(0, std::max(from, text.size() - window) - sink);
      excerpt.seq.emplace(
          BlockTable(cache_, policy.retention,
                     KvLayout::WindowOnly(setup_.geometry.lanes, policy.retention.sink_stripes)));
    }
    BlockTable& kv = excerpt.seq->kv;
    const int64_t end = text.size() - excerpt.skipped;
    const auto token_at = [&](int64_t at) { return text[at < sink ? at : at + excerpt.skipped]; };

    int64_t right = kv.final_tokens();
    // A recurrent state can't go back part of the way.
    while (setup_.geometry.state_bytes == 0 && right < std::min(kv.tokens(), end - 1) &&
           state.fed[right - kv.final_tokens()] == token_at(right)) {
      ++right;
    }
    kv.Settle(right);

    while (true) {
      const int64_t left = end - kv.tokens();
      const bool prefill = left > setup_.steps.rows;
      const int64_t rows =
          left <= 2 ? left : std::min(left - 1, runner_.MostRows(kv.tokens(), prefill));
      state.fed.resize(rows);
      for (int64_t i = 0; i < rows; ++i) state.fed[i] = token_at(kv.tokens() + i);
      if (left <= 2) return *excerpt.seq;
      reporter_.ThrowIfCancelled();
      const Span span = {&*excerpt.seq, state.fed, AttentionMode::kWindow, prefill};
      runner_.Forward({&span, 1});
    }
  }

  const Setup& setup_;
  ModelRunner runner_;
  int64_t target_window_tokens_;
  BlockCache& cache_;
  Reporter& reporter_;
  bool broken_ = false;
};

}  // namespace

DraftModel::DraftModel(const Setup& target, const Tokenizer* tokenizer, const std::string& path,
                       Reporter& reporter)
    : reporter_(reporter),
      setup_(ConfigOf(target, path), reporter, PlatformOf(target)),
      target_window_tokens_(target.policy.retention.window_stripes * target.policy.block_tokens),
      most_depth_(DraftDepth(target.config.speculation)),
      weights_bytes_(WeightSizes(setup_, false).DeviceBytes()) {
  if (tokenizer != nullptr) RequireSameTokens(target, *tokenizer, setup_);
}

DraftModel::DraftModel(const Setup& target, Reporter& reporter)
    : reporter_(reporter),
      setup_(ConfigOf(target, target.config.model.path), reporter, PlatformOf(target, target.files),
             target.spec.Predictor()),
      target_window_tokens_(target.policy.window_tokens()),
      most_depth_(DraftDepth(target.config.speculation)),
      weights_bytes_(0) {
  if (target.files->HasFetchedWeights()) {
    CheckWeights();
  } else {
    weights_bytes_ = WeightSizes(setup_, false).DeviceBytes();
  }
}

void DraftModel::CheckWeights() {
  const ModelSpec& spec = setup_.spec;
  left_out_ = spec.is_predictor && spec.predictor &&
              !FindStored(*setup_.files, spec.predictor->prefix + "fc");
  if (!left_out_) weights_bytes_ = WeightSizes(setup_, true).DeviceBytes();
}

int64_t DraftModel::PoolBlocks(int64_t step_rows, int64_t sequences, int64_t tokens) const {
  const Retention& retention = setup_.policy.retention;
  const int64_t block_tokens = setup_.policy.block_tokens;
  const int64_t held = retention.sink_stripes + retention.window_stripes +
                       CeilDiv(most_depth_ + 1, block_tokens) + 1;
  const int64_t stripes = std::min(sequences * CeilDiv(tokens, block_tokens),
                                   sequences * held + CeilDiv(step_rows, block_tokens));
  const int64_t taken = cache_ ? cache_->peak_bytes() / setup_.geometry.slot_bytes() : 0;
  return std::max(stripes * setup_.geometry.lanes, taken);
}

void DraftModel::Declare(const Workload& workload, MemoryNeeds& needs) const {
  if (left_out_) return;
  const Partition& partition = setup_.partitions.front();
  needs.OnDevice("draft",
                 setup_.spec.is_predictor
                     ? PredictorDrafter::DeviceBytes(setup_, workload.step_rows, workload.sequences)
                     : 2 * workload.sequences * ModelRunner::StateBytes(setup_, partition));
  const int64_t blocks =
      PoolBlocks(workload.step_rows, workload.sequences, workload.longest_tokens);
  needs.OnDevice("draft", weights_bytes_ +
                              ModelRunner::DeviceBytes(setup_, partition, workload.step_rows, 0) +
                              workload.sequences * Picker::Bytes(setup_) +
                              blocks * setup_.geometry.slot_bytes());
  if (setup_.on_gpu()) {
    needs.OnDevice("draft", AddressTable::DeviceBytes(partition.lanes(), blocks / partition.lanes(),
                                                      workload.sequences));
    needs.OnHost("draft", AddressTable::HostBytes(partition.lanes(), workload.stripes));
  }
  needs.OnHost("draft", ModelRunner::HostBytes(setup_, workload.step_rows) +
                            blocks * BlockCache::kTableBytesPerSlot);
}

void DraftModel::SetLimits(int64_t step_rows, int64_t sequences, int64_t tokens) {
  if (!cache_) return;
  const int64_t blocks = PoolBlocks(step_rows, sequences, tokens);
  cache_->SetLimits(blocks, 1, false);
  cache_->LimitAddresses(blocks / setup_.geometry.lanes);
}

std::unique_ptr<Drafter> DraftModel::Load(ModelRunner& target, int64_t candidates,
                                          DiskStore& disk) {
  if (left_out_) return nullptr;
  cache_ = std::make_unique<BlockCache>(setup_.device(), setup_.geometry, disk,
                                        reporter_.NoticeCallback());
  if (setup_.spec.is_predictor)
    return std::make_unique<PredictorDrafter>(setup_, Weights(setup_, reporter_), target,
                                              candidates, *cache_);
  return std::make_unique<ModelDrafter>(setup_, Weights(setup_, reporter_), target.step_rows(),
                                        candidates, target_window_tokens_, *cache_, reporter_);
}

DraftModels OpenDraftModels(const Setup& target, const Tokenizer* tokenizer, Reporter& reporter) {
  const SpeculationSettings& settings = target.config.speculation;
  DraftModels models;
  if (RunsModels(settings)) {
    for (const std::string& path : settings.drafts) {
      models.push_back(std::make_unique<DraftModel>(target, tokenizer, path, reporter));
    }
    if (models.empty() && target.spec.predictor)
      models.push_back(std::make_unique<DraftModel>(target, reporter));
  } else if (!settings.drafts.empty()) {
    reporter.Notice(fmt::format("speculation.drafts has no effect while speculation.mode is \"{}\"",
                                settings.mode));
  }
  return models;
}

}  // namespace longhaul
