#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <vector>

#include "engine/serving/prefill_stage.h"
#include "longhaul/service.h"

namespace longhaul {

// Where a call's replies pass from the service's thread to the caller's. Neither waits for the
// other for longer than it takes to copy what is new.
class Mailbox {
 public:
  Mailbox(int64_t replies, std::function<void()> on_change)
      : replies_(replies), on_change_(std::move(on_change)) {}

  int64_t replies() const { return std::ssize(replies_); }

  // A reply that starts again gives the same tokens, so it is news only once it has gone further.
  void Update(size_t index, const PrefillProgress& read, const Answer& answer);
  void End(size_t index, Reply::Stage stage, Result result);
  // Ends those that haven't, with an error that allocates nothing as it is copied.
  void Fail(const Error& error);
  bool closed() const;

  // Brings the caller's own copy up to date.
  void Collect(std::vector<Reply>& copy, bool waits_for_the_end);
  // The caller has gone.
  void Close();

 private:
  void Ring();

  mutable std::mutex mutex_;
  std::condition_variable ended_;
  std::vector<Reply> replies_;
  std::function<void()> on_change_;
  bool closed_ = false;
};

}  // namespace longhaul
