// The public plans, which need no weights and no engine.
#include "engine/plan/estimate.h"
#include "engine/plan/planner.h"
#include "engine/text/document.h"
#include "engine/typed.h"
#include "longhaul/engine.h"

namespace longhaul {

namespace {

// `count_tokens` gets the model's tokenizer, which a folder with only a config.json doesn't have.
template <typename CountTokens>
Plan MakePlan(const Config& config, const Monitor& monitor, const CountTokens& count_tokens) {
  Reporter reporter(monitor);
  const Setup setup(config, reporter, {});
  std::optional<Tokenizer> tokenizer = LoadTokenizerIfAny(*setup.files);
  const DraftModels drafts = OpenDraftModels(setup, tokenizer ? &*tokenizer : nullptr, reporter);
  Planner planner(setup, drafts, WeightSizes(setup, false));
  const int64_t tokens = count_tokens(setup, tokenizer, reporter);
  if (tokens > 0) planner.ReserveSearch();
  Demand demand = {tokens + setup.rules.QuestionAllowance(tokens), config.sampling.max_tokens};
  demand.saves = tokens > 0 && setup.persists();
  Plan plan = planner.Fit(demand).plan;
  setup.NoticeLength(demand.tokens + demand.answer_tokens, reporter);
  plan.tokens = tokens;
  EstimateTimes(setup, planner.weights(), plan);
  return plan;
}

}  // namespace

Plan PlanForTokens(const Config& config, int64_t tokens, const Monitor& monitor) {
  constexpr int64_t kMostTokens = int64_t{1} << 40;
  if (tokens < 0 || tokens > kMostTokens) {
    throw Error(ErrorCode::kBadInput, "cannot plan for " + std::to_string(tokens) +
                                          " tokens; give 0 to " + std::to_string(kMostTokens));
  }
  return Typed([&] { return MakePlan(config, monitor, [&](const auto&...) { return tokens; }); });
}

Plan PlanForFiles(const Config& config, const std::vector<std::filesystem::path>& paths,
                  const Monitor& monitor) {
  const auto count = [&](const Setup& setup, std::optional<Tokenizer>& tokenizer,
                         Reporter& reporter) {
    if (!tokenizer) tokenizer = LoadTokenizer(*setup.files);
    const Document document = Document::Load(paths, reporter.NoticeCallback());
    return std::ssize(tokenizer->EncodeText(document.text()).ids);
  };
  return Typed([&] { return MakePlan(config, monitor, count); });
}

}  // namespace longhaul
