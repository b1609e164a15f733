// Holds a tokenizer against what record_tokenizers.py recorded from Hugging Face `tokenizers`.
#pragma once

#include <string>

#include "engine/tokenizer/tokenizer.h"

namespace longhaul::testing {

std::string FamilyJson(const std::string& family);
Tokenizer LoadFamily(const std::string& family);

// Short texts: as raw text, as prompts, and decoded again.
void ExpectRecordedSamples(const Tokenizer& tokenizer, const std::string& family);
// A megabyte each of one letter, spaces, newlines, dots, CJK, base64 and prose. An algorithm that
// is quadratic in a word's length would take hours.
void ExpectRecordedLongTexts(const Tokenizer& tokenizer, const std::string& family);

}  // namespace longhaul::testing
