// The texts that chats ask about. Each is laid out, tokenised and indexed once, for as long as a
// call or the shelf holds it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "engine/decode/dialogue.h"
#include "engine/decode/read_context.h"

namespace longhaul {

struct SharedText {
  std::shared_ptr<const Prompter> prompter;
  std::shared_ptr<SearchMemo> memo;  // For the thread that runs the runtime.
  std::string root;  // The folder that has all of the named context's files, with its slash.
};

// Any thread may use it, once the runtime has its template and has looked at its cache folder.
class ChatTexts {
 public:
  explicit ChatTexts(Runtime& runtime) : runtime_(runtime) {}

  // `context` may be empty. Throws kBadInput.
  std::shared_ptr<const SharedText> Get(const std::string& context, const Dialogue& dialogue);

 private:
  struct Slot {
    std::mutex mutex;  // Held while the text is made.
    SharedText text;
  };

  SharedText Make(const std::string& context, const Dialogue& dialogue);

  Runtime& runtime_;
  std::once_flag probed_;
  bool moves_system_ = false;
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Slot>> slots_;
};

}  // namespace longhaul
