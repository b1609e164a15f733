#include "engine/serving/prefill_stage.h"

#include <algorithm>
#include <utility>

#include "engine/prompt/rereading.h"
#include "engine/serving/repair.h"
#include "engine/serving/saving_notices.h"
#include "engine/settings/speculation_modes.h"

namespace longhaul {
namespace {

// A shorter prompt is prefilled again sooner than its files are made and found.
constexpr int64_t kLeastSavedTokens = 96;
constexpr int64_t kStepsBetweenWaits = 32;  // For each GPU but the first.

// With room for all that later stages may make of the prompt, so that a long prefill isn't followed
// by a refusal.
Claim ClaimFor(const AttentionPolicy& policy, const Input& input, int64_t answer_tokens) {
  if (input.text == nullptr) return {std::ssize(input.tokens), answer_tokens};
  if (input.kind == Input::Kind::kRead) {
    const Prompter& prompter = *input.text->prompter;
    const int64_t head = std::ssize(prompter.head());
    return {.tokens = head + policy.QuestionAllowance(head),
            .answer_tokens = answer_tokens,
            .text_bytes = std::ssize(prompter.document().text())};
  }
  if (input.skimmed != nullptr) {
    return {.tokens = input.prompt.tokens.size() + policy.reread_tokens,
            .answer_tokens = answer_tokens,
            .text_bytes = std::ssize(input.skimmed->document->text())};
  }
  const int64_t marks = input.question.in_session ? kPassageMarkTokens : 0;
  const bool may_reread =
      input.prompt.question_end > std::min(policy.exact_tokens, policy.window_tokens());
  return {input.prompt.tokens.size() + (may_reread ? policy.reread_tokens + marks : 0),
          answer_tokens};
}

}  // namespace

PrefillStage::PrefillStage(Core& core, bool repairs, const Input& input, Completion& completion,
                           PrefillProgress& progress)
    : core_(core),
      model_(core.model),
      input_(input),
      completion_(completion),
      progress_(progress),
      repairs_(repairs),
      tokens_(input.ToPrefill(model_.policy())),
      mode_(input.PrefillMode(model_.policy())),
      claim_(ClaimFor(model_.policy(), input, completion.sampling().max_tokens)) {
  tokens_ = tokens_.first(RoundDown(std::ssize(tokens_), model_.policy().block_tokens));
  claim_.has_grammar = input.rules.grammar.has_value();
  claim_.prefilled = {std::ssize(tokens_),
                      input.NeedsEveryHead() || mode_ == AttentionMode::kWhole};
  finds_saved_ = input.disk.finds && !completion.scores_prompt() &&
                 (input.kind == Input::Kind::kRead || std::ssize(tokens_) >= kLeastSavedTokens) &&
                 core.store.FindsSaved();
  claim_.saves = saves_ = finds_saved_ && input.disk.saves && core.store.Saves();
}

Claim PrefillStage::claim() const {
  Claim claim = claim_;
  claim.cached_tokens = own_ ? own_->seq.kv.tokens() : source_.tokens;
  return claim;
}

bool PrefillStage::Ready() {
  if (completion_.scores_prompt()) return true;  // Every token has to go through the model.
  if (!std::exchange(mode_settled_, true)) KeepSavedMode();
  if (Awaits()) return false;
  source_ = core_.prefixes.Find(tokens_, mode_, Layout().schedule);
  common_tokens_ = source_.common_tokens;
  if (Awaits()) return false;
  source_ = ChooseSource();
  if (finds_saved_ && (saves_ || source_.tokens < std::ssize(tokens_)) &&
      !std::exchange(credited_, true)) {
    claim_ = core_.admission.CreditSaved(claim_, tokens_, mode_);
  }
  return true;
}

void PrefillStage::KeepSavedMode() {
  const int64_t exact = model_.policy().exact_tokens;
  if (mode_ != AttentionMode::kWhole || !finds_saved_ || std::ssize(tokens_) <= exact) return;
  Claim windowed = claim_;
  windowed.prefilled.every_head = input_.NeedsEveryHead();
  if (!core_.admission.LoadToFind(windowed, exact) || !core_.store.KeepsWindows(tokens_)) return;
  mode_ = AttentionMode::kWindow;
  claim_ = windowed;
  if (input_.kind != Input::Kind::kAsk) NoticeKeptWindows(model_);
}

KvLayout PrefillStage::Layout() const {
  KvLayout layout = core_.worker.LayoutFor(std::ssize(tokens_), claim_.prefilled.every_head);
  // The next prompt that parts there then has nothing to replay.
  if (common_tokens_ > source_.tokens)
    layout.schedule.branch_stripe = common_tokens_ / model_.policy().block_tokens;
  // A short turn's own start is near enough.
  if (std::ssize(tokens_) - source_.tokens <= model_.policy().window_tokens())
    layout.schedule.slack_stripe = 0;
  return layout;
}

bool PrefillStage::Awaits() const {
  const std::shared_ptr<const Prefix> source = source_.prefix.lock();
  return source != nullptr && source->seq.kv.tokens() < source_.tokens;
}

PrefixCache::Match PrefillStage::ChooseSource() {
  const std::shared_ptr<const Prefix> source = source_.prefix.lock();
  if (source == nullptr) return {};
  // What is saved has to go on from what is saved.
  if (saves_ && !IsSaved(*source, source_.tokens)) return {};
  // A fork keeps all of its source's KV, and a context may long outlive the other.
  const bool slight =
      source_.tokens < std::min(model_.policy().window_tokens(), std::ssize(source->tokens) / 2);
  if (input_.kind == Input::Kind::kRead && slight) return {};
  if (source_.tokens == std::ssize(tokens_)) return source_;
  if (finds_saved_ && core_.store.SavedTokens(tokens_, mode_, Layout().schedule) > source_.tokens)
    return {};
  return {source, TokensToShare(model_.policy(), *source, source_.tokens)};
}

void PrefillStage::Start() {
  const int64_t total = std::ssize(tokens_);
  const std::shared_ptr<const Prefix> source = source_.prefix.lock();
  if (repairs_ && source != nullptr && !source->checked) Repair(core_.worker, *source);
  if (total > 0 && source_.tokens == total &&
      source->seq.kv.tokens() == std::ssize(source->tokens) &&
      (input_.kind != Input::Kind::kRead || total == std::ssize(source->tokens))) {
    result_ = source;
    progress_ = {total, total, total};
    return;
  }
  const int64_t stripes = source_.tokens / model_.policy().block_tokens;
  result_ = own_ = std::make_shared<Prefix>(
      Prefix{{tokens_.begin(), tokens_.end()},
             stripes > 0 ? source->seq.Fork(stripes, Layout()) : core_.worker.NewSequence(Layout()),
             mode_});
  if (stripes > 0) own_->suffixes = source->suffixes.Prefix(source_.tokens);
  core_.prefixes.Show(own_);

  const bool reads_text = finds_saved_ && input_.kind == Input::Kind::kRead && stripes == 0;
  std::optional<Run> earlier;
  if (reads_text) earlier = core_.store.folder().LatestWithSource(input_.text->prompter->label());
  if (finds_saved_ && source_.tokens < total) {
    OpenRuns();
    if (repairs_ && stripes == 0) Repair(core_.worker, *own_);
    LoadIndex();
  }
  const int64_t cached = own_->cached_tokens = own_->seq.kv.tokens();
  progress_ = {cached, cached, total};
  if (cached < total) {
    core_.worker.Rejoin(own_->seq, tokens_);
    if (input_.kind == Input::Kind::kRead && input_.text != nullptr) Foretell(cached, total);
    Report();
    if (input_.options.exact_attention && mode_ == AttentionMode::kWindow &&
        common_tokens_ > cached) {
      NoticeEveryHead(model_, total - cached);
    } else if (reads_text) {
      NoticeWhatIsSaved(model_, input_, earlier, cached, total);
    }
  }
  stopwatch_ = Stopwatch();
}

void PrefillStage::Foretell(int64_t cached, int64_t total) const {
  constexpr double kIndexedBytesPerSecond = 4e6;
  constexpr double kSearchSeconds = 1;
  // With less arithmetic than this, the estimate would take a good part of the read's time.
  constexpr int64_t kLeastProducts = 1'000'000'000'000;
  Reporter& reporter = model_.reporter();
  if (!reporter.hears_forecasts() ||
      (total - cached) * model_.setup().spec.LayerParameters() < kLeastProducts) {
    return;
  }
  const ReadSpeeds speeds = core_.admission.TimeReading();
  const auto bytes = static_cast<double>(input_.text->prompter->document().text().size());
  reporter.Foretell({.tokens = total - cached,
                     .read_s = speeds.Seconds(total, mode_) - speeds.Seconds(cached, mode_),
                     .quick_s = bytes / kIndexedBytesPerSecond + kSearchSeconds +
                                speeds.Seconds(model_.policy().reread_tokens / 2, mode_)});
}

void PrefillStage::OpenRuns() {
  BlockTable& kv = own_->seq.kv;
  names_ = core_.store.NameStripes(tokens_, mode_);
  SaveRequest request = {.names = names_,
                         .label = input_.text != nullptr
                                      ? input_.text->prompter->label()
                                      : Label{model_.setup().ModelName(), "(a prompt)"},
                         .spare_bytes = input_.disk.spare_bytes,
                         .layout = Layout()};
  if (core_.worker.host_cache().spills()) {
    // The question and its answer may spill too.
    const Geometry& geometry = model_.setup().geometry;
    const int64_t planned = CeilDiv(claim_.tokens + claim_.answer_tokens, geometry.block_tokens);
    request.spare_bytes +=
        std::max<int64_t>(0, planned - std::ssize(names_)) * geometry.record_bytes();
  }
  if (const IndexLayout* layout = core_.worker.index_layout()) {
    saved_index_.emplace(*layout, names_);
    request.index_bytes = [layout](int64_t stripes) {
      return SavedIndex::FileBytes(layout->statistics_bytes(), layout->page_bytes, stripes);
    };
  }
  DiskStore& disk = core_.store.disk();
  if (kv.tokens() == 0) {
    for (auto& file : claim_.saves ? disk.Open(request) : disk.OpenSaved(request))
      kv.Adopt(std::move(file));
  } else if (auto file = claim_.saves ? disk.OpenBranch(request, kv.sealed_stripes()) : nullptr) {
    kv.Adopt(std::move(file));
  }
  if (claim_.saves && kv.tokens() < std::ssize(tokens_)) core_.store.NoteWeights();
}

void PrefillStage::LoadIndex() {
  Reporter& reporter = model_.reporter();
  Progress progress = {.stage = Progress::Stage::kResume, .total = own_->seq.kv.tokens()};
  for (; AddIndexPage(); progress.done = own_->seq.index.blocks() * model_.policy().block_tokens) {
    reporter.ThrowIfCancelled();
    reporter.Report(progress);
  }
  if (std::exchange(progress.done, progress.total) > 0) reporter.Report(progress);
}

bool PrefillStage::AddIndexPage() {
  return saved_index_ && saved_index_->AddPage(own_->seq.index, own_->seq.kv);
}

void PrefillStage::SaveIndex() {
  while (AddIndexPage()) {
  }
}

void PrefillStage::Report() const {
  model_.reporter().Report({Progress::Stage::kRead, {}, progress_.done, progress_.total});
}

Span PrefillStage::Pending() {
  if (!own_) return {};
  const std::span<const int32_t> rest = tokens_.subspan(own_->seq.kv.tokens());
  return {&own_->seq, rest, mode_, true, completion_.scores_prompt() ? std::ssize(rest) : 0};
}

void PrefillStage::Apply(const Span& span, int64_t first_row) {
  Sequence& seq = own_->seq;
  progress_.done = seq.kv.tokens();
  if (completion_.scores_prompt()) {
    const int64_t next = progress_.done - std::ssize(span.tokens) + 1;
    completion_.ScorePrompt(first_row, std::span(input_.tokens).subspan(next, span.logit_tokens));
  }
  // Saving a page waits for the step, and then the first GPU is no longer ahead of the others.
  if (++steps_ % (1 + kStepsBetweenWaits * (std::ssize(model_.setup().partitions) - 1)) == 0)
    SaveIndex();
  core_.worker.UpdateIndex(seq);
  if (core_.worker.cache().spills() || seq.kv.segment().file() != nullptr)
    seq.kv.segment().WriteBehind();
  Report();
}

std::shared_ptr<const Prefix> PrefillStage::Finish() {
  if (own_) {
    Sequence& seq = own_->seq;
    SaveIndex();
    core_.worker.UpdateIndex(seq);
    seq.kv.segment().Flush();
    model_.setup().Synchronize();
    own_->tokens_per_s = stopwatch_.Rate(std::ssize(tokens_) - own_->cached_tokens);
    seq.kv.Park();
    seq.state = {};
    if (LooksUp(model_.setup().config.speculation))
      own_->suffixes = SuffixIndex(own_->tokens, own_->suffixes);
    if (claim_.saves && !input_.disk.named) NoticeLargeSave(model_, *own_);
  }
  if (own_ || input_.text != nullptr)
    completion_.answer().stats.read_tokens_per_s = result_->tokens_per_s;
  core_.prefixes.Keep(result_, input_.text);
  return result_;
}

// A recurrent state can be kept only at the end of a stripe, and only as that is reached.
void PrefillStage::FillStripe() {
  BlockTable& kv = own_->seq.kv;
  const int64_t end =
      std::min(std::ssize(tokens_), (kv.sealed_stripes() + 1) * model_.policy().block_tokens);
  while (kv.tokens() < end) {
    const Span span = core_.worker.Cut({&own_->seq, tokens_.subspan(kv.tokens()), mode_, true},
                                       end - kv.tokens());
    core_.worker.runner().Forward({&span, 1});
  }
}

// A retry goes on from the disk if it can, and otherwise from the prefix cache.
void PrefillStage::Abandon() {
  if (!own_) return;
  own_->seq.kv.Checkpoint();
  if (own_->seq.state.ready()) FillStripe();
  if (saves_) return own_->seq.kv.segment().Flush();
  const int64_t stripes = own_->seq.kv.LastCheckpoint(own_->seq.kv.sealed_stripes());
  const auto tokens = tokens_.first(stripes * model_.policy().block_tokens);
  auto part = std::make_shared<Prefix>(
      Prefix{{tokens.begin(), tokens.end()}, own_->seq.Fork(stripes), mode_});
  core_.prefixes.Show(part);
  core_.prefixes.Keep(std::move(part));
}

}  // namespace longhaul
