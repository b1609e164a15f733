#include "engine/runtime.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "engine/saved/catalog.h"
#include "engine/saved/fingerprint.h"
#include "engine/speculation/lookup_drafter.h"
#include "engine/speculation/modes.h"
#include "io/checksum.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

std::vector<int32_t> EndTokens(const ModelSpec& spec, const Tokenizer& tokenizer) {
  std::vector<int32_t> tokens = spec.end_tokens;
  if (spec.end_token_text) {
    if (const auto id = tokenizer.Find(*spec.end_token_text)) tokens.push_back(*id);
  }
  return tokens;
}

std::function<Pins()> PinsFor(const Setup& setup) {
  if (!setup.persists()) return {};
  return [catalog = Catalog(setup.cache_dir)] { return catalog.AllPins(); };
}

}  // namespace

Runtime::Runtime(const Config& config, const Monitor& monitor, Platform platform)
    : reporter_(monitor),
      setup_(config, reporter_, std::move(platform)),
      tokenizer_(LoadTokenizer(*setup_.files)),
      end_tokens_(EndTokens(setup_.spec, tokenizer_)),
      drafts_(OpenDraftModels(setup_, &tokenizer_, reporter_)),
      disk_(setup_.geometry, setup_.cache_dir, setup_.platform.open_file, PinsFor(setup_),
            reporter_.NoticeCallback()),
      planner_(setup_, drafts_, WeightSizes(setup_, false), disk_.folder()),
      host_cache_(setup_.host(), setup_.geometry, disk_, reporter_.NoticeCallback()),
      speculator_(MeasuresCost(config.speculation), setup_.rules.block_tokens),
      searcher_(config) {
  if (setup_.persists()) disk_.folder().CheckVersion();
  if (LooksUp(config.speculation)) speculator_.Add(MakeLookupDrafter());
  if (setup_.on_gpu()) {
    device_cache_.emplace(setup_.device(), host_cache_, reporter_.NoticeCallback());
  }
  // First from the configuration, so that weights that can't fit aren't downloaded.
  planner_.Fit({});
  planner_.set_weights(WeightSizes(setup_, true));
  for (const std::unique_ptr<DraftModel>& draft : drafts_) draft->CheckWeights();
  planner_.Fit({});
}

int64_t Runtime::cached_tokens() const {
  return (device_cache_ ? *device_cache_ : host_cache_).stripes() * setup_.rules.block_tokens;
}

Demand Runtime::DemandOf(const Claim& claim, int64_t cached_tokens,
                         std::span<const Claim> beside) const {
  const int64_t block_tokens = setup_.rules.block_tokens;
  Demand demand = {.tokens = claim.tokens,
                   .answer_tokens = claim.answer_tokens,
                   .other_tokens = std::max<int64_t>(0, cached_tokens - claim.cached_tokens),
                   .host_pool_bytes = host_cache_.peak_bytes(),
                   .device_pool_bytes = device_cache_ ? device_cache_->peak_bytes() : 0,
                   .self_drafts = self_drafts_ && !beside.empty(),
                   .saves = claim.saves,
                   .streamed_layers = transformer_ ? transformer_->weights().streamed_layers() : 0,
                   .text_bytes = claim.text_bytes};
  const int64_t record_bytes = setup_.geometry.record_bytes();
  demand.saved_bytes =
      std::max(claim.saved_tokens / block_tokens * record_bytes,
               std::min(cached_tokens / block_tokens * record_bytes, disk_.saved_bytes()));
  for (const Claim& other : beside) {
    const int64_t tokens = other.tokens + other.answer_tokens;
    demand.beside.push_back(tokens);
    demand.other_tokens +=
        RoundUp(tokens, block_tokens) - RoundUp(other.cached_tokens, block_tokens);
  }
  return demand;
}

std::optional<int64_t> Runtime::step_rows() const {
  return transformer_ ? std::optional(transformer_->step_rows()) : std::nullopt;
}

void Runtime::RequireFit(const Claim& claim, int64_t resident_tokens) const {
  planner_.Fit(DemandOf(claim, resident_tokens, {}), step_rows());
}

int64_t Runtime::MostTokens() const {
  int64_t tokens = 0;
  for (int64_t step = int64_t{1} << 31; step > 0; step /= 2) {
    if (planner_.TryFit(DemandOf({tokens + step}, 0, {}), step_rows())) tokens += step;
  }
  return tokens;
}

Plan Runtime::Admit(const Claim& claim) {
  const Demand demand = DemandOf(claim, cached_tokens(), {});
  const Sizing sizing = planner_.Fit(demand, step_rows());
  Apply(demand, sizing);
  return sizing.plan;
}

std::optional<Plan> Runtime::TryAdmit(const Claim& claim, std::span<const Claim> beside) {
  const Demand demand = DemandOf(claim, cached_tokens(), beside);
  const std::optional<Sizing> sizing = planner_.TryFit(demand, step_rows());
  if (!sizing) return std::nullopt;
  Apply(demand, *sizing);
  return sizing->plan;
}

void Runtime::Apply(const Demand& demand, const Sizing& sizing) {
  const Rules& rules = setup_.rules;
  setup_.NoticeLength(demand.tokens + demand.answer_tokens, reporter_);
  planned_bytes_ = std::max(planned_bytes_, sizing.plan.memory_bytes);
  host_cache_.SetLimits(sizing.host.pool_blocks, sizing.host.cache_blocks, sizing.spills_to_disk);
  if (device_cache_) {
    device_cache_->SetLimits(sizing.device.pool_blocks, sizing.device.cache_blocks, sizing.spills);
    device_cache_->set_batch_stripes(sizing.batch_stripes);
  }
  const int64_t disk_bytes = sizing.plan.disk_allowed_bytes;
  // Left to itself, it doesn't fill the disk with what nobody is using.
  disk_.SetCapacity(disk_bytes,
                    setup_.config.cache.disk == Capacity{} ? disk_bytes / 2 : disk_bytes);
  disk_.set_scratch_in_memory(sizing.scratch_in_memory);
  Load(sizing.step_rows, sizing.plan.streamed_layers);
  for (const std::unique_ptr<DraftModel>& draft : drafts_) {
    draft->SetLimits(sizing.step_rows, demand.sequences(), demand.longest_tokens());
  }

  const bool indexes = sizing.self_drafts || rules.Retrieves(demand.longest_tokens());
  if (indexes) {
    transformer_->ReserveSelection(CeilDiv(demand.longest_tokens(), rules.block_tokens));
    if (!index_layout_) {
      index_layout_.emplace(setup_.device(), setup_.backend(), setup_.shape,
                            BestLanes(CopyScores(), rules.copy_lanes), rules.statistics_stripes);
    }
  }
  indexes_ = indexes;
  self_drafts_ = sizing.self_drafts;
  if (self_drafter_ != nullptr) self_drafter_->set_enabled(self_drafts_);
  if (setup_.config.speculation.mode == "draft" && drafts_.empty() && !self_drafts_) {
    reporter_.Notice(
        "speculation.mode is \"draft\", but speculation.drafts names no model, and the model "
        "drafts "
        "for itself only where exact attention runs over offloaded KV");
  }
}

// After a failure, it goes on from where it was.
void Runtime::Load(int64_t step_rows, int64_t streamed_layers) {
  if (!transformer_) {
    transformer_ = std::make_unique<Transformer>(
        setup_, Weights(setup_, reporter_, streamed_layers), step_rows);
  }
  transformer_->weights().Stream(streamed_layers);
  if (streamed_layers > 0) {
    reporter_.Notice(fmt::format(
        "{} of the model's {} layers don't fit {}, so each step copies them from main memory{}",
        streamed_layers, setup_.spec.layers, setup_.device().name(),
        IsQuantised(planner_.weights().usual_type) ? ""
                                                   : "; --set model.weights=q8 or q4 is quicker"));
  }
  for (; loaded_drafts_ < drafts_.size(); ++loaded_drafts_) {
    speculator_.Add(drafts_[loaded_drafts_]->Load(step_rows, candidates(), disk_));
  }
  if (self_drafter_ == nullptr && RunsModels(setup_.config.speculation)) {
    auto drafter = std::make_unique<SelfDrafter>(setup_, *transformer_, candidates());
    self_drafter_ = drafter.get();
    speculator_.Add(std::move(drafter));
  }
}

void Runtime::CheckTokens(std::span<const int32_t> tokens) const {
  for (const int32_t token : tokens) {
    if (token < setup_.spec.vocab) continue;
    throw Error(
        ErrorCode::kBadInput,
        fmt::format("{}: tokenizer.json gives the id {}, but config.json has a vocab_size of {}",
                    setup_.files->name(), token, setup_.spec.vocab));
  }
}

Span Runtime::Cut(Span span, int64_t rows) {
  const int64_t position = span.track->kv.tokens();
  rows = std::min(rows, transformer_->MostRows(position, span.reading));
  rows = setup_.rules.StepTokens(position, rows, span.reach);
  span.logit_tokens = std::max<int64_t>(0, span.logit_tokens - (std::ssize(span.tokens) - rows));
  span.tokens = span.tokens.first(rows);
  span.reach = setup_.rules.ReachAt(position, span.reach);
  if (Selects(span.reach)) UpdateIndex(*span.track);
  return span;
}

void Runtime::Feed(Track& track, std::span<const int32_t> tokens, Reach reach, bool logits,
                   const StepCallback& on_step, CopyProbe* probe) {
  CheckTokens(tokens);
  while (!tokens.empty()) {
    reporter_.ThrowIfCancelled();
    const int64_t position = track.kv.tokens();
    const int64_t count = std::ssize(tokens);
    const Span span =
        Cut({&track, tokens, reach, reach != Reach::kRetrieve, logits ? count : 0}, count);
    transformer_->Forward({&span, 1}, probe);
    tokens = tokens.subspan(span.rows());
    if (on_step) on_step(position, span.rows());
  }
}

void Runtime::Rejoin(Track& track, std::span<const int32_t> tokens) {
  const int64_t run = RoundDown(track.kv.tokens(), kRunTokens);
  if (run == track.kv.tokens() || setup_.rules.ReachAt(run, Reach::kWindow) != Reach::kRun) return;
  UpdateIndex(track);
  Track voters = track.Fork(run / setup_.rules.block_tokens);
  Feed(voters, tokens.subspan(run, kRunVoters), Reach::kWindow, false);
  track.choices = std::move(voters.choices);
  track.carried = voters.carried;
  track.in_run = voters.in_run;
}

void Runtime::UpdateIndex(Track& track) {
  if (indexes_) track.index.CatchUp(*index_layout_, track.kv);
}

const ChatTemplate& Runtime::chat_template() {
  if (!chat_template_) chat_template_ = ChatTemplate::Load(*setup_.files);
  if (!chat_template_) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} has no chat template, so it can't be asked questions; use an "
                            "instruction-tuned model, or generate from a raw prompt",
                            setup_.files->name()));
  }
  return *chat_template_;
}

Runtime::Access Runtime::StoreAccess() {
  if (access_) return *access_;
  Access access = Access::kNone;
  if (setup_.persists()) {
    disk_.folder().CheckVersion();
    try {
      disk_.folder().Lock();
      access = Access::kRead;
      disk_.folder().RequireWritable();
      access = Access::kWrite;
    } catch (const Error& error) {
      reporter_.Notice(fmt::format("what is read won't be kept: {}", error.what()));
    }
  }
  return access_.emplace(access);
}

Claim Runtime::CreditSaved(Claim claim, std::span<const int32_t> tokens) {
  const auto bytes_of = [&](int64_t count) {
    return count / setup_.rules.block_tokens * setup_.geometry.record_bytes();
  };
  if (!FindsSaved() ||
      planner_.FreeDiskBytes() > 2 * bytes_of(claim.tokens + claim.answer_tokens) ||
      disk_.folder().Bytes() < bytes_of(std::ssize(tokens)) / 2) {
    return claim;
  }
  Claim saved = claim;
  saved.saves = false;
  saved.saved_tokens = std::ssize(tokens);
  if (!transformer_) Admit(saved);  // The names of stripes depend on the weights.
  claim.saved_tokens = SavedTokens(tokens);
  return claim.saved_tokens == saved.saved_tokens ? saved : claim;
}

void Runtime::NoteWeights() {
  const uint64_t checksum = transformer_->weights_checksum();
  if (std::exchange(weights_noted_, true) || RecallWeightsChecksum(setup_) == checksum) return;
  try {
    const File lock = disk_.folder().Lock();
    disk_.MakeRoom(32);
    NoteWeightsChecksum(setup_, checksum);
  } catch (const Error& error) {
    reporter_.Notice(fmt::format("plan won't know what is saved: {}", error.what()));
  }
}

std::vector<uint64_t> Runtime::NameStripes(std::span<const int32_t> tokens) const {
  return longhaul::NameStripes(tokens, setup_.rules.block_tokens,
                               KvFingerprint(setup_, transformer_->weights_checksum()));
}

int64_t Runtime::SavedTokens(std::span<const int32_t> tokens) const {
  return disk_.Reach(NameStripes(tokens)) * setup_.rules.block_tokens;
}

std::vector<float> Runtime::CopyScores() {
  const int64_t length = setup_.rules.calibration_tokens;
  if (length == 0) return std::vector<float>(setup_.geometry.lanes);
  CopyProbe probe(setup_.device(), setup_.shape, setup_.spec.layers, length);
  const std::vector<int32_t> tokens = probe.Tokens(tokenizer_, candidates());
  const std::filesystem::path path =
      setup_.cache_dir / "heads" /
      fmt::format("{:016x}", Checksum(std::as_bytes(std::span(tokens)),
                                      ModelFingerprint(setup_, transformer_->weights_checksum())));
  if (auto scores = LoadCopyScores(path, setup_.geometry.lanes)) return *scores;

  Track track = NewTrack();
  const auto report = [&](int64_t position, int64_t rows) {
    reporter_.Report({Progress::Stage::kCalibrate, {}, position + rows, std::ssize(tokens)});
  };
  report(0, 0);
  Feed(track, tokens, Reach::kExact, false, report, &probe);
  std::vector<float> scores = probe.Scores();
  try {
    if (!Saves()) return scores;
    const File lock = disk_.folder().Lock();
    disk_.MakeRoom(std::ssize(scores) * int64_t{sizeof(float)} + int64_t{sizeof(uint64_t)});
    SaveCopyScores(path, scores);
  } catch (const Error& error) {
    reporter_.Notice(
        fmt::format("the model's copy heads will be found again next time: {}", error.what()));
  }
  return scores;
}

}  // namespace longhaul
