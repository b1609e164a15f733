#include "engine/serving/loop.h"

namespace longhaul {
namespace {

// Corruption that goes on after so many repairs is an error.
constexpr int kMostRepairs = 2;

}  // namespace

Loop::Loop(Core& core, int64_t kept_prefixes)
    : core_(core),
      resident_(core.admission.resident()),
      scheduler_(core.worker, core.admission, core.prefixes) {
  core.prefixes.set_most_kept(kept_prefixes);
}

// One that set no limit isn't refused for want of room for an answer that it didn't ask for.
void Loop::Submit(RequestState& request) {
  while (true) {
    try {
      request.Begin(core_);
      request.stage().Ready();  // So that its claim counts what it shares.
      core_.admission.RequireFit(request.stage().claim(), resident_);
      return scheduler_.Add(request);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      if (error.code() == ErrorCode::kDoesNotFit && request.Shorten()) continue;
      request.Fail(error);
      return request.End();
    }
  }
}

void Loop::Cancel(RequestState& request) {
  scheduler_.Remove(request);
  request.Fail(Error(ErrorCode::kCancelled, "cancelled"));
  request.End();
}

void Loop::Step() {
  try {
    scheduler_.Step();
  } catch (const Corruption& corruption) {
    Recover(corruption);
  } catch (const Error&) {
    scheduler_.Abandon();  // So that a prefill can go on from where it was cancelled.
    throw;
  }
}

// A step that fails halfway spoils every sequence in it. All start again, to the same tokens, and
// check the saved KV of their prompts before they use it.
void Loop::Recover(const Corruption& corruption) {
  const std::list<RequestState*> requests = scheduler_.Clear();
  for (RequestState* request : requests) request->Release();
  core_.prefixes.Distrust();
  for (RequestState* request : requests) {
    if (request->CountCorruption() <= kMostRepairs) {
      Submit(*request);
    } else {
      request->Fail(corruption);
      request->End();
    }
  }
}

void Loop::FailAll(const Error& error) {
  for (RequestState* request : scheduler_.Clear()) {
    request->Fail(error);
    request->End();
  }
  core_.prefixes.Clear();
}

}  // namespace longhaul
