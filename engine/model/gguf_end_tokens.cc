#include "engine/model/gguf_end_tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

namespace longhaul {
namespace {

constexpr auto kEnds = std::to_array<std::string_view>(
    {"</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>",
     // Of a turn.
     "<|im_end|>", "<|ifm|im_end|>", "<|end|>", "<|eot|>", "<|eot_id|>", "<EOT>", "_<EOT>", "[EOT]",
     "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|return|>", "<|flush|>", "[e~[",
     // Of a call to a tool.
     "<|eom_id|>", "<|call|>", "<|calls|>", "<|tool_response>"});

// Filling in the middle ends at padding, or where another file or repository starts. These stand in
// for an id that the file doesn't state.
constexpr auto kFillEnds = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"fim_pad", "<|fim_pad|>"},
    {"fim_pad", "<fim-pad>"},
    {"fim_pad", "<fim_pad>"},
    {"fim_pad", "<PAD>"},
    {"fim_pad", "[PAD]"},
    {"fim_rep", "<|fim_repo|>"},
    {"fim_rep", "<|repo_name|>"},
    {"fim_rep", "<fim-repo>"},
    {"fim_rep", "<REPO>"},
    {"fim_rep", "<reponame>"},
    {"fim_sep", "<|file_sep|>"},
    {"fim_sep", "<|plamo:file_separator|>"},
});

}  // namespace

std::vector<int64_t> EndTokensByText(const GgufHeader& header,
                                     std::span<const std::string_view> tokens) {
  std::unordered_set<std::string_view> ends(kEnds.begin(), kEnds.end());
  for (const auto& [role, text] : kFillEnds) {
    if (!header.Number(fmt::format("tokenizer.ggml.{}_token_id", role))) ends.insert(text);
  }
  const auto has = [&](std::string_view text) {
    return std::ranges::find(tokens, text) != tokens.end();
  };
  // In Harmony and formats like it, <|end|> closes one message of several in an answer.
  if ((has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>"))) {
    ends.erase("<|end|>");
  }
  // These mark the vocabularies in which </s> is HTML.
  if (has("<|tool_response>") || has("<|plamo:eos|>") || has("<rfl:parameter name=\"")) {
    ends.erase("</s>");
  }
  std::vector<int64_t> ids;
  for (int64_t id = 0; id < std::ssize(tokens); ++id) {
    if (ends.contains(tokens[id])) ids.push_back(id);
  }
  return ids;
}

}  // namespace longhaul
