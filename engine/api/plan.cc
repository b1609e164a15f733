// The public plans, which need no weights and no engine.
#include "engine/common/typed.h"
#include "engine/contexts/fingerprint.h"
#include "engine/documents/document.h"
#include "engine/plan/estimate.h"
#include "engine/prompt/prompter.h"
#include "engine/serving/memory_owners.h"
#include "longhaul/engine.h"

namespace longhaul {

namespace {

bool IsWritable(const StoreFolder& folder) {
  try {
    folder.RequireWritable();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// How much of a document an earlier read has saved, as far as can be told without the weights.
int64_t SavedTokens(const Setup& setup, const Tokenizer& tokenizer, const DiskStore& disk,
                    Reporter& reporter, Document document) {
  const std::optional<uint64_t> weights =
      setup.persists() ? RecallWeightsChecksum(setup) : std::nullopt;
  const std::optional<ChatTemplate> chat_template =
      weights ? ChatTemplate::Load(*setup.files) : std::nullopt;
  if (!weights || !chat_template) return 0;
  const Prompter prompter({setup, tokenizer, *chat_template, reporter, &disk.folder()},
                          std::move(document), {});
  const int64_t block_tokens = setup.policy.block_tokens;
  const std::vector<uint64_t> names =
      NameStripes(prompter.head(), block_tokens, KvFingerprint(setup, *weights));
  const int64_t unread =
      (std::ssize(names) -
       disk.SavedStripes(names, setup.policy.ScheduleFor(std::ssize(names), false))) *
      block_tokens;
  return unread == std::ssize(names) * block_tokens
             ? 0
             : std::max<int64_t>(0, prompter.document_tokens() - unread);
}

// For `tokens`, or for the files if there are any.
Plan MakePlan(const Config& config, const Monitor& monitor, int64_t tokens,
              const std::vector<std::filesystem::path>& paths) {
  Reporter reporter(monitor);
  const Setup setup(config, reporter, {});
  // A folder with only a config.json has none.
  std::optional<Tokenizer> tokenizer = LoadTokenizerIfAny(*setup.files);
  const DraftModels drafts = OpenDraftModels(setup, tokenizer ? &*tokenizer : nullptr, reporter);
  const DiskStore disk(setup.geometry, setup.cache_dir, {}, {});
  Planner planner(setup, WeightSizes(setup, false), disk.folder());
  AddEngineOwners(drafts, planner);
  Demand demand = {.answer_tokens = setup.answer_tokens()};
  int64_t saved = 0;
  if (!paths.empty()) {
    if (!tokenizer) tokenizer = LoadTokenizer(*setup.files);
    Document document = Document::Load(paths, reporter.NoticeCallback());
    demand.text_bytes = std::ssize(document.text());
    planner.Fit({.text_bytes = demand.text_bytes});
    tokens = std::ssize(tokenizer->EncodeText(document.text()).ids);
    saved = SavedTokens(setup, *tokenizer, disk, reporter, std::move(document));
  }
  // The two counts differ by a token or so where the text meets the template.
  if (saved > 0 && saved > tokens - setup.policy.block_tokens / 2) saved = tokens;
  if (tokens > 0) AddSearchOwners(setup, planner);
  demand.tokens = tokens + setup.policy.QuestionAllowance(tokens);
  demand.saves = tokens > saved && setup.persists() && IsWritable(disk.folder());
  demand.prefilled = {tokens};
  demand.saved_bytes = demand.prefilled.Blocks(setup, saved / setup.policy.block_tokens) *
                       setup.geometry.slot_bytes();
  Plan plan = planner.Fit(demand).plan;
  setup.NoticeLength(demand.tokens + demand.answer_tokens, reporter);
  plan.tokens = tokens;
  plan.saved_tokens = saved;
  EstimateTimes(setup, planner.weights(), plan);
  if (saved > 0) plan.read_s *= static_cast<double>(tokens - saved) / static_cast<double>(tokens);
  return plan;
}

}  // namespace

Plan PlanForTokens(const Config& config, int64_t tokens, const Monitor& monitor) {
  constexpr int64_t kMostTokens = int64_t{1} << 40;
  if (tokens < 0 || tokens > kMostTokens) {
    throw Error(ErrorCode::kBadInput, "cannot plan for " + std::to_string(tokens) +
                                          " tokens; give 0 to " + std::to_string(kMostTokens));
  }
  return Typed([&] { return MakePlan(config, monitor, tokens, {}); });
}

Plan PlanForFiles(const Config& config, const std::vector<std::filesystem::path>& paths,
                  const Monitor& monitor) {
  return Typed([&] { return MakePlan(config, monitor, 0, paths); });
}

}  // namespace longhaul
