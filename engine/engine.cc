// The public API: takes the engine's lock, and hands over.
#include "longhaul/engine.h"

#include <mutex>
#include <new>
#include <utility>

#include "engine/decode/generate.h"
#include "engine/decode/question.h"
#include "engine/plan/estimate.h"
#include "engine/runtime.h"
#include "engine/text/text_file.h"

namespace longhaul {
namespace {

// The plan covers what is large. Should a small allocation fail all the same, the caller still
// gets the one kind of exception.
template <typename Call>
auto Typed(const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::kDoesNotFit, "out of memory; free some, or lower cache.host");
  }
}

template <typename Call>
auto Locked(Runtime& runtime, const Call& call) {
  const std::lock_guard lock(runtime.mutex());
  return Typed(call);
}

// `count_tokens` gets the model's tokenizer, which a folder with only a config.json doesn't have.
template <typename CountTokens>
Plan MakePlan(const Config& config, const Monitor& monitor, const CountTokens& count_tokens) {
  Reporter reporter(monitor);
  const Setup setup(config, reporter, {});
  std::optional<Tokenizer> tokenizer;
  if (setup.files->Find("tokenizer.json")) tokenizer = LoadTokenizer(*setup.files);
  const DraftModels drafts = OpenDraftModels(setup, tokenizer ? &*tokenizer : nullptr, reporter);
  const Planner planner(setup, drafts, Weights::Bytes(setup.spec, setup.backend(), nullptr));
  const int64_t tokens = count_tokens(setup, tokenizer, reporter);
  const Demand demand = {tokens + ReadContext::QuestionAllowance(setup.rules, tokens),
                         config.sampling.max_tokens};
  Plan plan = planner.Fit(demand).plan;
  setup.NoticeLength(demand.tokens + demand.answer_tokens, reporter);
  plan.tokens = tokens;
  EstimateTimes(setup, plan);
  return plan;
}

}  // namespace

struct ContextState {
  ContextState(std::shared_ptr<Runtime> engine, Document document)
      : runtime(std::move(engine)), context(Locked(*runtime, [&] {
          return std::make_unique<ReadContext>(*runtime, std::move(document));
        })) {}
  ContextState(const ContextState&) = delete;
  ContextState& operator=(const ContextState&) = delete;

  ~ContextState() {
    const std::lock_guard lock(runtime->mutex());
    context.reset();
  }

  std::shared_ptr<Runtime> runtime;
  std::unique_ptr<ReadContext> context;
};

std::string ReadTextFile(const std::filesystem::path& path, const Monitor& monitor) {
  DecodedText decoded = Typed([&] { return LoadText(path); });
  if (!decoded.guess.empty()) {
    Reporter(monitor).Notice("read as " + decoded.guess + ": " + DisplayName(path));
  }
  return std::move(decoded.text);
}

std::vector<int32_t> Tokenize(const Config& config, std::string_view text, const Monitor& monitor) {
  return Typed([&] {
    Reporter reporter(monitor);
    Encoding encoding = LoadTokenizer(*OpenModel(config, reporter)).EncodeText(text);
    NoticeDroppedBytes(encoding, reporter);
    return std::move(encoding.ids);
  });
}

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

Context::Context(std::unique_ptr<ContextState> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Answer Context::Ask(std::string_view question, const TextCallback& on_text,
                    const Options& options) {
  return Locked(*state_->runtime, [&] { return state_->context->Ask(question, on_text, options); });
}

std::vector<Result> Context::AskAll(const std::vector<Request>& questions,
                                    const BatchCallbacks& callbacks) {
  Runtime& runtime = *state_->runtime;
  return Locked(runtime, [&] { return RunBatch(runtime, *state_->context, questions, callbacks); });
}

int64_t Context::tokens() const { return state_->context->tokens(); }

Engine::Engine(const Config& config, const Monitor& monitor)
    : runtime_(Typed([&] { return std::make_shared<Runtime>(config, monitor); })) {}

Context Engine::Read(const std::vector<std::filesystem::path>& paths) {
  Document document = Locked(
      *runtime_, [&] { return Document::Load(paths, runtime_->reporter().NoticeCallback()); });
  return Context(std::make_unique<ContextState>(runtime_, std::move(document)));
}

Context Engine::ReadText(std::string_view text, const std::string& name) {
  Document document = Typed([&] { return Document::FromText(text, name); });
  return Context(std::make_unique<ContextState>(runtime_, std::move(document)));
}

Answer Engine::Generate(std::string_view prompt, const TextCallback& on_text,
                        const Options& options) {
  return Locked(*runtime_, [&] { return longhaul::Generate(*runtime_, prompt, on_text, options); });
}

std::vector<Result> Engine::GenerateAll(const std::vector<Request>& prompts,
                                        const BatchCallbacks& callbacks) {
  return Locked(*runtime_, [&] {
    Prompts source(*runtime_);
    return RunBatch(*runtime_, source, prompts, callbacks);
  });
}

}  // namespace longhaul
