// The public API: takes the engine's lock, and hands over.
#include "longhaul/engine.h"

#include <mutex>
#include <utility>

#include "engine/decode/conversation.h"
#include "engine/decode/generate.h"
#include "engine/decode/read_context.h"
#include "engine/runtime.h"
#include "engine/saved/named.h"
#include "engine/text/text_file.h"
#include "engine/typed.h"

namespace longhaul {
namespace {

template <typename Call>
auto Locked(Runtime& runtime, const Call& call) {
  const std::lock_guard lock(runtime.mutex());
  return Typed(call);
}

}  // namespace

// Something of a runtime's, which is made and destroyed under its mutex.
template <typename Pointer>
struct Guarded {
  template <typename Make>
  Guarded(std::shared_ptr<Runtime> engine, const Make& make)
      : runtime(std::move(engine)), value(Locked(*runtime, make)) {}
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  ~Guarded() {
    const std::lock_guard lock(runtime->mutex());
    value.reset();
  }

  std::shared_ptr<Runtime> runtime;
  Pointer value;
};

struct ContextState : Guarded<std::shared_ptr<ReadContext>> {
  using Guarded::Guarded;
};

struct ChatState : Guarded<std::unique_ptr<Conversation>> {
  using Guarded::Guarded;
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

Chat::Chat(std::unique_ptr<ChatState> state) : state_(std::move(state)) {}
Chat::Chat(Chat&&) noexcept = default;
Chat& Chat::operator=(Chat&&) noexcept = default;
Chat::~Chat() = default;

Answer Chat::Ask(std::string_view question, const TextCallback& on_text, const Options& options) {
  return Locked(*state_->runtime, [&] { return state_->value->Ask(question, on_text, options); });
}

void Chat::Restart() {
  Locked(*state_->runtime, [&] { state_->value->Restart(); });
}

void Chat::Add(const std::vector<std::filesystem::path>& paths) {
  Runtime& runtime = *state_->runtime;
  Locked(runtime,
         [&] { state_->value->Add(Document::Load(paths, runtime.reporter().NoticeCallback())); });
}

int64_t Chat::tokens() const {
  return Locked(*state_->runtime, [&] { return state_->value->context().tokens(); });
}

Context::Context(std::unique_ptr<ContextState> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Answer Context::Ask(std::string_view question, const TextCallback& on_text,
                    const Options& options) {
  return Locked(*state_->runtime, [&] { return state_->value->Ask(question, on_text, options); });
}

std::vector<Result> Context::AskAll(const std::vector<Request>& questions,
                                    const BatchCallbacks& callbacks) {
  Runtime& runtime = *state_->runtime;
  return Locked(runtime, [&] { return RunBatch(runtime, *state_->value, questions, callbacks); });
}

Chat Context::StartChat() {
  return Chat(std::make_unique<ChatState>(state_->runtime, [&] {
    return std::make_unique<Conversation>(*state_->runtime, state_->value);
  }));
}

int64_t Context::cached_tokens() const { return state_->value->cached_tokens(); }

int64_t Context::tokens() const { return state_->value->tokens(); }

Engine::Engine(const Config& config, const Monitor& monitor)
    : runtime_(Typed([&] { return std::make_shared<Runtime>(config, monitor); })) {}

Context Engine::Read(const std::vector<std::filesystem::path>& paths) {
  return Context(std::make_unique<ContextState>(runtime_, [&] {
    return std::make_shared<ReadContext>(
        *runtime_, Document::Load(paths, runtime_->reporter().NoticeCallback()));
  }));
}

Context Engine::ReadAs(const std::string& name, const std::vector<std::filesystem::path>& paths) {
  return Context(std::make_unique<ContextState>(runtime_, [&] {
    RequireNaming(*runtime_, name);
    return ReadNamed(*runtime_, name, Document::Load(paths, runtime_->reporter().NoticeCallback()),
                     paths);
  }));
}

Context Engine::Open(const std::string& name) {
  return Context(
      std::make_unique<ContextState>(runtime_, [&] { return OpenNamed(*runtime_, name, false); }));
}

Context Engine::Refresh(const std::string& name) {
  return Context(
      std::make_unique<ContextState>(runtime_, [&] { return OpenNamed(*runtime_, name, true); }));
}

Context Engine::ReadText(std::string_view text, const std::string& name) {
  return Context(std::make_unique<ContextState>(runtime_, [&] {
    return std::make_shared<ReadContext>(*runtime_, Document::FromText(text, name));
  }));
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
