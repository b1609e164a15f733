// What a saved document becomes when its files have changed.
//
// Every token's KV depends on all before it, so reading a changed file in its place means reading
// everything after it too. Instead its old version is *retired* where it is, and the new one is
// appended. Where that would save little, or leave too much that is retired, the text is read
// afresh. A file that was deleted is never retired: all that follows it is read again.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/attention/policy.h"
#include "engine/documents/document.h"
#include "engine/tokenizer/tokenizer.h"

namespace longhaul {

struct Refresh {
  std::vector<std::string> paths;  // That have changed, come or gone. If none, the rest isn't set.
  Document document;
  int64_t tokens_to_read = 0;
};

// `now` is what loading the files gives.
Refresh PlanRefresh(const Document& saved, Document now, const Tokenizer& tokenizer,
                    const AttentionPolicy& policy);

}  // namespace longhaul
