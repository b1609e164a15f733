#include "engine/service/dispatcher.h"

#include <new>
#include <utility>

#include "engine/typed.h"

namespace longhaul {
namespace {

TierStats StatsOf(const BlockCache& cache) {
  return {cache.counters().hits, cache.counters().misses, cache.peak_bytes()};
}

// Of the standard library's. There is no caller to throw it to.
Error AsError(const std::exception& fault) {
  if (dynamic_cast<const std::bad_alloc*>(&fault) != nullptr) return OutOfMemory();
  return {ErrorCode::kIo, fault.what()};
}

}  // namespace

Dispatcher::Dispatcher(Runtime& runtime)
    : runtime_(runtime),
      shelf_(runtime.setup().rules, runtime.setup().config.server.kept_prompts),
      scheduler_(std::in_place, runtime, &shelf_) {}

void Dispatcher::Add(const std::shared_ptr<const Errand>& errand,
                     const std::shared_ptr<Mailbox>& mailbox) {
  for (int64_t index = 0; index < errand->replies(); ++index) {
    Entry& entry = entries_.emplace_back();
    entry.errand = errand;
    entry.mailbox = mailbox;
    entry.index = index;
    if (!Start(entry)) entries_.pop_back();
  }
}

// A call that set no limit isn't refused for want of room for an answer that it didn't ask for.
void Dispatcher::Submit(Entry& entry) {
  const Errand& errand = *entry.errand;
  for (;; entry.bound /= 2) {
    try {
      Completion& completion = entry.completion.emplace(
          runtime_, errand.OptionsOf(static_cast<int64_t>(entry.index), entry.bound),
          errand.starts_text(), errand.client());
      return scheduler_->Submit(
          errand.MakeJob(shelf_, completion, entry.mendings > 0, entry.context));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kDoesNotFit || !errand.open_ended() ||
          entry.bound <= SamplingSettings::kEngineTokens) {
        throw;
      }
    }
  }
}

bool Dispatcher::Start(Entry& entry) {
  try {
    Submit(entry);
    entry.mailbox->Update(entry.index, {}, {});
    return true;
  } catch (const Error& error) {
    const bool hopeless = entry.mendings == 0 && (error.code() == ErrorCode::kBadInput ||
                                                  error.code() == ErrorCode::kDoesNotFit);
    End(entry, hopeless ? Reply::Stage::kRefused : Reply::Stage::kDone, {.error = error});
  } catch (const std::exception& fault) {
    End(entry, Reply::Stage::kDone, {.error = AsError(fault)});
  }
  return false;
}

void Dispatcher::Step() {
  try {
    for (Entry& entry : entries_) {
      if (entry.mailbox->closed()) scheduler_->Cancel(*entry.completion);
    }
    scheduler_->Step();
    entries_.remove_if([&](Entry& entry) {
      Completion& completion = *entry.completion;
      if (completion.preempted()) {
        entry.context.reset();
        return !Start(entry);
      }
      entry.mailbox->Update(entry.index, completion.read(), completion.answer());
      if (!completion.done()) return false;
      entry.errand->ShortenPaths(completion.answer().sources);
      End(entry, Reply::Stage::kDone, std::move(completion.result()));
      return true;
    });
  } catch (const Damage& damage) {
    Restart(damage);
  } catch (const Error& error) {
    FailAll(error);
  } catch (const std::exception& fault) {
    FailAll(AsError(fault));
  }
}

// After some errors, every later call to a GPU fails too.
void Dispatcher::End(Entry& entry, Reply::Stage stage, Result result) {
  if (result.error && result.error->code() == ErrorCode::kDevice && !fault_) {
    try {
      runtime_.setup().device().Synchronize();
    } catch (const Error&) {
      fault_.emplace(ErrorCode::kDevice, result.error->what());
    }
  }
  entry.mailbox->End(entry.index, stage, std::move(result));
}

void Dispatcher::Reset() {
  scheduler_.reset();
  for (Entry& entry : entries_) entry.context.reset();
  shelf_.Clear();
  scheduler_.emplace(runtime_, &shelf_);
}

// Those that were under way check what the disk has of their prompts before they use it again.
void Dispatcher::Restart(const Damage& damage) {
  Reset();
  entries_.remove_if([&](Entry& entry) {
    if (entry.mendings++ < kMostMendings) return !Start(entry);
    End(entry, Reply::Stage::kDone, {.error = damage});
    return true;
  });
}

void Dispatcher::FailAll(const Error& error) {
  Reset();
  try {
    for (Entry& entry : entries_) End(entry, Reply::Stage::kDone, {.error = error});
  } catch (const std::bad_alloc&) {
    for (Entry& entry : entries_) entry.mailbox->Fail(error);
  }
  entries_.clear();
}

ServiceStats Dispatcher::stats() const {
  return {.running = scheduler_->running(),
          .waiting = scheduler_->size() - scheduler_->running(),
          .kept_prompts = shelf_.size(),
          .kv_tokens = runtime_.cached_tokens(),
          .planned_bytes = runtime_.planned_bytes(),
          .device = runtime_.setup().on_gpu() ? StatsOf(runtime_.cache()) : TierStats{},
          .host = StatsOf(runtime_.host_cache())};
}

}  // namespace longhaul
