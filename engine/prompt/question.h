// Finds what a user's message asks, among the text that was pasted with it.
#pragma once

#include <cstddef>
#include <string_view>

#include "engine/common/byte_range.h"

namespace longhaul {

// A message of up to this size is all question.
inline constexpr size_t kMostQuestionBytes = 1024;

// In a longer one it is the last paragraph, from one shortly before if only that asks. It then runs
// to the message's end. If the end asks nothing, it is the paragraph above a listing that an editor
// has added, or else the first, provided that those do.
ByteRange FindQuestion(std::string_view message);

}  // namespace longhaul
