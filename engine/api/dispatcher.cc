#include "engine/api/dispatcher.h"

#include <fmt/core.h>

#include <new>
#include <utility>

#include "engine/common/typed.h"

namespace longhaul {
namespace {

// There is no caller to throw it to.
Error AsError(const std::exception& fault) {
  if (const auto* error = dynamic_cast<const Error*>(&fault)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&fault) != nullptr) return OutOfMemory();
  return {ErrorCode::kIo, fault.what()};
}

Input PromptOrChat(Core& core, Call& call) {
  if (call.messages.empty() && call.context.empty() && call.files.empty()) {
    if (!call.tools.empty()) throw Error(ErrorCode::kBadInput, "a raw prompt can't have tools");
    if (call.options.quick) throw Error(ErrorCode::kBadInput, "only a chat can be quick");
    core.model.CheckGivenTokens(call.tokens);
    return Input::Generate(core.model, std::move(call.tokens), std::move(call.options));
  }
  if (!call.tokens.empty()) {
    throw Error(ErrorCode::kBadInput, "a raw prompt can't have messages or a context as well");
  }
  if (!call.options.system.empty())
    call.messages.insert(call.messages.begin(), {"system", call.options.system});
  const Opening opening = {call.context, call.files};
  std::shared_ptr<const Skimmed> skimmed =
      call.options.quick ? core.texts.Skim(opening, call.messages) : nullptr;
  const Dialogue dialogue(call.messages, core.texts.Inputs(call));
  if (skimmed != nullptr)
    return Input::Quick(core.model, core.texts, std::move(skimmed), dialogue,
                        std::move(call.options));
  return Input::Ask(core.model, core.texts.ForChat(opening, dialogue),
                    dialogue.question(!call.context.empty() || !call.files.empty()),
                    std::move(call.options), &dialogue.inputs());
}

}  // namespace

std::shared_ptr<const Input> CallInput(Core& core, Call call) {
  if (call.replies < 1) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("a call needs a reply or more, not {}", call.replies));
  }
  const Config& config = core.model.setup().config;
  if (!call.options.sampling) call.options.sampling = config.sampling;
  call.options.sampling->stop_loops = false;
  const auto input = std::make_shared<Input>(PromptOrChat(core, call));
  input->disk.saves = call.store || config.server.persist;
  input->client = call.client != 0 ? call.client : reinterpret_cast<uintptr_t>(input.get());
  input->most_auto_tokens = SamplingSettings::kServiceTokens;
  return input;
}

void Dispatcher::Add(const std::shared_ptr<const Input>& input,
                     const std::shared_ptr<Mailbox>& mailbox) {
  for (int64_t index = 0; index < mailbox->replies(); ++index) {
    Entry& entry = entries_.emplace_back(input, mailbox, index);
    try {
      loop_.Submit(entry.request);
    } catch (const std::exception& fault) {
      entry.request.Fail(AsError(fault));
    }
    if (!entry.request.failed()) {
      mailbox->Update(entry.index, {}, {});
      continue;
    }
    const ErrorCode code = entry.request.result().error->code();
    const bool hopeless = code == ErrorCode::kBadInput || code == ErrorCode::kDoesNotFit;
    End(entry, hopeless ? Reply::Stage::kRefused : Reply::Stage::kDone,
        std::move(entry.request.result()));
    entries_.pop_back();
  }
}

void Dispatcher::Step() {
  try {
    for (Entry& entry : entries_) {
      if (entry.mailbox->closed()) loop_.Cancel(entry.request);
    }
    loop_.Step();
    entries_.remove_if([&](Entry& entry) {
      RequestState& request = entry.request;
      entry.mailbox->Update(entry.index, request.progress(), request.result().answer);
      if (request.done()) End(entry, Reply::Stage::kDone, std::move(request.result()));
      return request.done();
    });
  } catch (const std::exception& fault) {
    FailAll(AsError(fault));
  }
}

// After some errors, every later call to a GPU fails too.
void Dispatcher::End(Entry& entry, Reply::Stage stage, Result result) {
  if (result.error && result.error->code() == ErrorCode::kDevice && !fault_) {
    try {
      core_.model.setup().Synchronize();
    } catch (const Error&) {
      fault_.emplace(ErrorCode::kDevice, result.error->what());
    }
  }
  entry.mailbox->End(entry.index, stage, std::move(result));
}

void Dispatcher::FailAll(const Error& error) {
  loop_.FailAll(error);
  try {
    for (Entry& entry : entries_) End(entry, Reply::Stage::kDone, {.error = error});
  } catch (const std::bad_alloc&) {
    for (Entry& entry : entries_) entry.mailbox->Fail(error);
  }
  entries_.clear();
}

ServiceStats Dispatcher::stats() const {
  const Stats tiers = core_.worker.TierTotals();
  return {.running = loop_.running(),
          .waiting = loop_.waiting(),
          .kept_prompts = core_.prefixes.size(),
          .kv_tokens = core_.worker.cached_tokens(),
          .planned_bytes = core_.admission.planned_bytes(),
          .device = tiers.device,
          .host = tiers.host};
}

}  // namespace longhaul
