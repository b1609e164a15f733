// A GGUF file has only a name, tokenizer.ggml.pre, for the way that its byte-level tokenizer splits
// words. This is what the names mean to llama.cpp.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace longhaul {

struct GgufSplitter {
  std::string_view names;  // Each has a space on either side.
  // In turn, each cuts the pieces that those before it left. Unused ones are empty.
  std::array<std::string_view, 5> patterns;
  bool gpt2_words = false;   // GPT-2's pattern comes last, as part of the byte-level step.
  bool composes = false;     // To NFC.
  bool whole_words = false;  // A word that is a token needs no merges.
  bool adds_bos = false;     // Unless the file says.
};

// Null for a name that isn't known.
const GgufSplitter* FindGgufSplitter(std::string_view name);

// Each has a space before it.
std::string GgufSplitterNames();

}  // namespace longhaul
