// What the names of GGUF files say: "Model-Q4_K_M.gguf", or "Model-Q8_0-00001-of-00003.gguf" for a
// part of a split one.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul {

// The names of all the parts that `name` belongs with, in order. Just itself, if it isn't split.
std::vector<std::string> GgufParts(const std::string& name);

// The first part of each model among `files` whose name has `tag` as a word, in any case. Only the
// best kind is given. Plain names, which end with the tag, go first. Then come those that end with
// a variant of it, as UD-Q4_K_M is of Q4_K_M, and then the rest. An empty tag matches every model.
std::vector<std::string> MatchGguf(std::span<const std::string> files, std::string_view tag,
                                   bool plain_only = false);

}  // namespace longhaul
