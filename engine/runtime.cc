#include "engine/runtime.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "io/checksum.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Raise it with any change that alters the bits of KV or of the copy heads' scores.
constexpr int kArithmeticVersion = 1;

uint64_t HashOf(const std::string& text) { return Checksum(std::as_bytes(std::span(text))); }

std::vector<int32_t> EndTokens(const ModelSpec& spec, const Tokenizer& tokenizer) {
  std::vector<int32_t> tokens = spec.end_tokens;
  if (spec.end_token_text) {
    if (const auto id = tokenizer.Find(*spec.end_token_text)) tokens.push_back(*id);
  }
  return tokens;
}

}  // namespace

Runtime::Runtime(const Config& config, const Monitor& monitor, Platform platform)
    : reporter_(monitor),
      setup_(config, reporter_, std::move(platform)),
      tokenizer_(LoadTokenizer(*setup_.files)),
      end_tokens_(EndTokens(setup_.spec, tokenizer_)),
      planner_(setup_, Weights::Bytes(setup_.spec, setup_.backend(), nullptr)),
      disk_(setup_.host(), setup_.geometry, setup_.kv_dir(), setup_.platform.open_file,
            reporter_.NoticeCallback()),
      host_cache_(setup_.host(), setup_.geometry, disk_, reporter_.NoticeCallback()) {
  if (setup_.device().link() != nullptr) {
    device_cache_.emplace(setup_.device(), host_cache_, reporter_.NoticeCallback());
  }
  // First from the configuration, so that weights that can't fit aren't downloaded.
  planner_.Fit({});
  planner_.set_weights_bytes(Weights::Bytes(setup_.spec, setup_.backend(), setup_.files.get()));
  planner_.Fit({});
}

Plan Runtime::Admit(int64_t tokens, int64_t answer_tokens, int64_t shared_tokens) {
  const Rules& rules = setup_.rules;
  const Sizing sizing =
      planner_.Fit({tokens, answer_tokens, context_tokens_ - shared_tokens,
                    host_cache_.peak_bytes(), device_cache_ ? device_cache_->peak_bytes() : 0},
                   transformer_ ? std::optional(transformer_->step_rows()) : std::nullopt);
  setup_.NoticeLength(tokens + answer_tokens, reporter_);
  host_cache_.SetLimits(sizing.host.pool_blocks, sizing.host.cache_blocks,
                        sizing.plan.disk_bytes > 0);
  if (device_cache_) {
    device_cache_->SetLimits(sizing.device.pool_blocks, sizing.device.cache_blocks, sizing.spills);
    device_cache_->set_batch_stripes(sizing.batch_stripes);
  }
  disk_.set_capacity_bytes(sizing.plan.disk_allowed_bytes);
  if (!transformer_) {
    transformer_ = std::make_unique<Transformer>(
        setup_,
        Weights::Load(setup_.spec, *setup_.files, setup_.device(), setup_.backend(), reporter_),
        sizing.step_rows);
  }
  retrieves_ = rules.Retrieves(tokens + answer_tokens);
  if (retrieves_) {
    transformer_->ReserveSelection(CeilDiv(tokens + answer_tokens, rules.block_tokens));
    if (!index_layout_) {
      index_layout_.emplace(setup_.device(), setup_.backend(), setup_.shape,
                            BestLanes(CopyScores(), rules.copy_lanes), rules.statistics_stripes);
    }
  }
  return sizing.plan;
}

void Runtime::Feed(Track& track, std::span<const int32_t> tokens, Reach reach, bool logits,
                   const StepCallback& on_step) {
  for (const int32_t token : tokens) {
    if (token < setup_.spec.vocab) continue;
    throw Error(
        ErrorCode::kBadInput,
        fmt::format("{}: tokenizer.json gives the id {}, but config.json has a vocab_size of {}",
                    setup_.files->name(), token, setup_.spec.vocab));
  }
  while (!tokens.empty()) {
    reporter_.ThrowIfCancelled();
    const int64_t position = track.kv.tokens();
    const bool reading = reach != Reach::kRetrieve;
    const int64_t rows = setup_.rules.StepTokens(
        position, std::min(std::ssize(tokens), transformer_->MostRows(position, reading)), reach);
    const Span span = {&track, tokens.first(rows), setup_.rules.ReachAt(position, reach), reading};
    if (span.reach == Reach::kRetrieve) UpdateIndex(track);
    transformer_->Forward({&span, 1}, logits);
    tokens = tokens.subspan(rows);
    if (on_step) on_step(position, rows);
  }
}

void Runtime::UpdateIndex(Track& track) {
  if (retrieves_ && index_layout_) track.index.CatchUp(*index_layout_, track.kv);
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

uint64_t Runtime::ModelFingerprint() const {
  const ModelSpec& spec = setup_.spec;
  const Retention& retention = setup_.rules.retention;
  // Blocks and sets decide the order of attention's sums, even where it is exact.
  return HashOf(fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", kArithmeticVersion,
                            setup_.backend().name(), transformer_->weights_checksum(), spec.heads,
                            spec.kv_heads, spec.norm_epsilon, fmt::join(spec.sliding_window, ","),
                            fmt::join(spec.rope_frequencies, ","), spec.rope_magnitude,
                            setup_.rules.block_tokens, retention.sink_stripes,
                            retention.window_stripes));
}

uint64_t Runtime::KvFingerprint() const {
  return HashOf(fmt::format("{} {}", ModelFingerprint(), setup_.rules.exact_tokens));
}

std::vector<float> Runtime::CopyScores() {
  const int64_t length = setup_.rules.calibration_tokens;
  if (length == 0) return std::vector<float>(setup_.geometry.lanes);
  CopyProbe probe(setup_.device(), setup_.shape, setup_.spec.layers, length);
  const std::vector<int32_t> tokens =
      probe.Tokens(tokenizer_, std::min(tokenizer_.size(), setup_.spec.vocab));
  const std::filesystem::path path =
      setup_.cache_dir / "heads" /
      fmt::format("{:016x}", Checksum(std::as_bytes(std::span(tokens)), ModelFingerprint()));
  if (auto scores = LoadCopyScores(path, setup_.geometry.lanes)) return *scores;

  Track track = NewTrack();
  Progress progress = {.stage = Progress::Stage::kCalibrate, .total = std::ssize(tokens)};
  reporter_.Report(progress);
  while (progress.done < progress.total) {
    reporter_.ThrowIfCancelled();
    const int64_t rows =
        std::min(progress.total - progress.done, transformer_->MostRows(progress.done, true));
    const Span span = {&track, std::span(tokens).subspan(progress.done, rows), Reach::kExact, true};
    transformer_->Forward({&span, 1}, false, &probe);
    progress.done += rows;
    reporter_.Report(progress);
  }
  std::vector<float> scores = probe.Scores();
  try {
    SaveCopyScores(path, scores);
  } catch (const Error& error) {
    reporter_.Notice(
        fmt::format("the model's copy heads will be found again next time: {}", error.what()));
  }
  return scores;
}

}  // namespace longhaul
