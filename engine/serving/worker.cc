#include "engine/serving/worker.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/settings/speculation_modes.h"
#include "engine/speculation/forced_drafter.h"
#include "engine/speculation/lookup_drafter.h"

namespace longhaul {

Worker::Worker(Store& store)
    : model_(store.model()),
      setup_(model_.setup()),
      store_(store),
      drafts_(OpenDraftModels(setup_, &model_.tokenizer(), model_.reporter())),
      host_cache_(setup_.host(), setup_.geometry, store.disk(), model_.reporter().NoticeCallback()),
      groups_(std::make_shared<CacheGroups>(setup_.policy.sliding, std::vector<bool>())),
      speculator_(MeasuresCost(setup_.config.speculation), setup_.policy.block_tokens) {
  speculator_.Add(MakeForcedDrafter());
  if (LooksUp(setup_.config.speculation)) speculator_.Add(MakeLookupDrafter());
  if (setup_.on_gpu()) {
    device_cache_.emplace(setup_.partitions, host_cache_, model_.reporter().NoticeCallback());
  }
}

void Worker::AddPlaced(Demand& demand) const {
  if (!loaded()) return;
  const Weights& weights = runner_->weights();
  demand.expert_slots = weights.experts().slots();
  demand.host_experts = weights.experts().host_slots();
  demand.index_on_host = index_layout_ && index_layout_->host != nullptr;
  for (size_t i = 0; device_cache_ && i < setup_.partitions.size(); ++i) {
    demand.gpus.push_back({weights.streamed_layers(i), device_cache_->peak_bytes(i),
                           index_layout_ ? index_layout_->parts[i].device_bytes : 0});
  }
}

int64_t Worker::cached_tokens() const {
  return (device_cache_ ? *device_cache_ : host_cache_).stripes() * setup_.policy.block_tokens;
}

Stats Worker::TierTotals() const {
  const auto of = [](const BlockCache& cache) {
    return TierStats{cache.counters().hits, cache.counters().misses, cache.peak_bytes()};
  };
  Stats stats;
  if (device_cache_) stats.device = of(*device_cache_);
  stats.host = of(host_cache_);
  stats.disk = {stats.host.misses, 0, store_.disk().peak_bytes()};
  if (loaded()) stats.experts = runner_->weights().experts().stats();
  stats.disk_reads = host_cache_.counters().reads;
  return stats;
}

void Worker::Configure(const Demand& demand, const Sizing& sizing) {
  const AttentionPolicy& policy = setup_.policy;
  setup_.NoticeLength(demand.tokens + demand.answer_tokens, model_.reporter());
  host_cache_.SetLimits(sizing.host.pool_blocks, sizing.host.cache_blocks, sizing.host.spills);
  for (size_t i = 0; i < sizing.gpus.size(); ++i) {
    const auto& [tier, addressed_stripes] = sizing.gpus[i];
    device_cache_->SetLimits(tier.pool_blocks, tier.cache_blocks, tier.spills, i);
    device_cache_->LimitAddresses(addressed_stripes, i);
    device_cache_->set_batch_stripes(sizing.batch_stripes);
  }
  const int64_t disk_bytes = sizing.plan.disk_allowed_bytes;
  // Left to itself, it doesn't fill the disk with what nobody is using.
  store_.disk().SetCapacity(disk_bytes,
                            setup_.config.cache.disk == Capacity{} ? disk_bytes / 2 : disk_bytes);
  store_.disk().set_scratch_in_memory(sizing.scratch_in_memory);
  Load(sizing.step_rows, sizing.plan);
  runner_->weights().experts().LimitHost(sizing.host_experts);
  for (const std::unique_ptr<DraftModel>& draft : drafts_) {
    draft->SetLimits(sizing.step_rows, demand.sequences(), demand.longest_tokens());
  }

  const bool indexes = sizing.self_drafts || policy.Retrieves(demand.longest_tokens());
  if (indexes)
    runner_->ReserveSelection(CeilDiv(demand.longest_tokens(), policy.block_tokens),
                              sizing.index_on_host);
  if (!index_layout_ && (indexes || policy.NeedsCopyHeads(demand.longest_tokens())))
    FindCopyHeads();
  if (index_layout_ && sizing.index_on_host &&
      std::exchange(index_layout_->host, &setup_.host()) == nullptr) {
    model_.reporter().Notice(
        fmt::format("the index doesn't fit {}, so it stays in main memory, and a token that "
                    "retrieves scans it over the bus",
                    setup_.DeviceName()));
  }
  indexes_ = indexes;
  self_drafts_ = sizing.self_drafts;
  if (self_drafter_ != nullptr) self_drafter_->set_enabled(self_drafts_);
  if (setup_.config.speculation.mode == "draft" && drafts_.empty() && !self_drafts_) {
    model_.reporter().Notice(
        "speculation.mode is \"draft\", but speculation.drafts names no model, and the model "
        "drafts for itself only where exact attention runs over offloaded KV");
  }
}

// After a failure, it goes on from where it was.
void Worker::Load(int64_t step_rows, const Plan& plan) {
  std::vector<int64_t> streamed_layers;
  streamed_layers.reserve(plan.gpus.size());
  for (const Plan::Gpu& gpu : plan.gpus) streamed_layers.push_back(gpu.streamed_layers);
  if (!runner_) {
    runner_ = std::make_unique<ModelRunner>(
        setup_, Weights(setup_, model_.reporter(), streamed_layers, plan.experts_in_memory),
        step_rows);
    store_.set_weights_checksum(runner_->weights_checksum());
  }
  runner_->weights().experts().Limit(plan.experts_in_memory);
  if (plan.experts_in_memory < plan.experts && setup_.config.cache.experts == 0) {
    model_.reporter().Notice(fmt::format(
        "{} of each layer's {} experts fit {}, so the others are read from the model's "
        "files as they are needed, which is slower",
        plan.experts_in_memory, plan.experts, setup_.on_gpu() ? setup_.DeviceName() : "in memory"));
  }
  for (size_t i = 0; i < streamed_layers.size(); ++i)
    runner_->weights().Stream(streamed_layers[i], i);
  if (plan.streamed_layers > 0) {
    model_.reporter().Notice(fmt::format(
        "{} of the model's {} layers don't fit {}, so each step copies them from main memory{}",
        plan.streamed_layers, setup_.spec.layer_count(), setup_.DeviceName(),
        IsQuantised(WeightSizes(setup_, true).usual_type)
            ? ""
            : "; --set model.weights=q8 or q4 is quicker"));
  }
  for (; loaded_drafts_ < drafts_.size(); ++loaded_drafts_) {
    if (auto drafter = drafts_[loaded_drafts_]->Load(*runner_, model_.candidates(), store_.disk()))
      speculator_.Add(std::move(drafter));
  }
  if (self_drafter_ == nullptr && RunsModels(setup_.config.speculation)) {
    auto drafter = std::make_unique<SelfDrafter>(setup_, *runner_, model_.candidates());
    self_drafter_ = drafter.get();
    speculator_.Add(std::move(drafter));
  }
}

Span Worker::Cut(Span span, int64_t rows) {
  const int64_t position = span.seq->kv.tokens();
  rows = std::min({rows, std::ssize(span.tokens), runner_->MostRows(position, span.prefill)});
  rows = setup_.policy.StepTokens(position, rows, span.mode);
  rows = span.seq->kv.NextState(position + rows) - position;
  span.logit_tokens = std::max<int64_t>(0, span.logit_tokens - (std::ssize(span.tokens) - rows));
  span.tokens = span.tokens.first(rows);
  span.mode = setup_.policy.ModeAt(position, span.mode);
  if (Selects(span.mode)) UpdateIndex(*span.seq);
  return span;
}

void Worker::Feed(Sequence& seq, std::span<const int32_t> tokens, AttentionMode mode, bool logits,
                  const StepCallback& on_step, CopyProbe* probe) {
  model_.CheckTokens(tokens);
  while (!tokens.empty()) {
    model_.reporter().ThrowIfCancelled();
    const int64_t position = seq.kv.tokens();
    const int64_t count = std::ssize(tokens);
    const Span span =
        Cut({&seq, tokens, mode, mode != AttentionMode::kRetrieve, logits ? count : 0}, count);
    runner_->Forward({&span, 1}, probe);
    tokens = tokens.subspan(span.rows());
    if (on_step) on_step(position, span.rows());
  }
}

void Worker::Rejoin(Sequence& seq, std::span<const int32_t> tokens) {
  const int64_t chunk = RoundDown(seq.kv.tokens(), kChunkTokens);
  if (chunk == seq.kv.tokens() ||
      setup_.policy.ModeAt(chunk, AttentionMode::kWindow) != AttentionMode::kChunk)
    return;
  UpdateIndex(seq);
  Sequence voters = seq.Fork(chunk / setup_.policy.block_tokens);
  Feed(voters, tokens.subspan(chunk, kChunkVoters), AttentionMode::kWindow, false);
  seq.choices = std::move(voters.choices);
  seq.carried = voters.carried;
  seq.in_chunk = voters.in_chunk;
}

void Worker::UpdateIndex(Sequence& seq) {
  if (indexes_) seq.index.CatchUp(*index_layout_, seq.kv);
}

KvLayout Worker::LayoutFor(int64_t tokens, bool every_head) const {
  KvLayout layout = {setup_.policy.ScheduleFor(tokens / setup_.policy.block_tokens, every_head),
                     groups_};
  if (layout.schedule.drops_local()) layout.schedule.far_id = groups_->far_id;
  return layout;
}

void Worker::FindCopyHeads() {
  const AttentionPolicy& policy = setup_.policy;
  std::vector<float> scores = CopyScores();
  for (size_t lane = 0; lane < scores.size(); ++lane) {
    if (policy.sliding[lane]) scores[lane] = -1;
  }
  std::vector<bool> copy_lanes = BestLanes(scores, policy.copy_lanes);
  groups_ = std::make_shared<CacheGroups>(policy.sliding, copy_lanes);
  index_layout_.emplace(setup_.partitions, setup_.shape, setup_.IndexedShapes(),
                        std::move(copy_lanes), policy.statistics_stripes);
}

std::vector<float> Worker::CopyScores() {
  const int64_t length = setup_.policy.calibration_tokens;
  if (length == 0) return std::vector<float>(setup_.geometry.lanes);
  CopyProbe probe(setup_.shape, setup_.lanes, length);
  const std::vector<int32_t> tokens = probe.Tokens(model_.tokenizer(), model_.candidates());
  if (auto scores = store_.LoadScores(tokens)) return *scores;

  Sequence seq = NewSequence();
  const auto report = [&](int64_t position, int64_t rows) {
    model_.reporter().Report(
        {Progress::Stage::kCalibrate, {}, position + rows, std::ssize(tokens)});
  };
  report(0, 0);
  Feed(seq, tokens, AttentionMode::kExact, false, report, &probe);
  std::vector<float> scores = probe.Scores();
  store_.SaveScores(tokens, scores);
  return scores;
}

}  // namespace longhaul
