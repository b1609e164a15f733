// A chat's messages as a document and a question about it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/decode/prompter.h"
#include "longhaul/service.h"

namespace longhaul {

struct Dialogue {
  Document document;  // Each message is a file, named for its place in the list.
  std::vector<Part> parts;
  Question question;
};

// `opening`, unless it is empty, starts the user's first message, as it does for a context. Any
// messages of the system before that then come after it, so that its saved KV still serves. Throws
// kBadInput.
Dialogue LayOut(std::span<const ChatMessage> messages, const Document& opening);

}  // namespace longhaul
