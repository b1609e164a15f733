#include "engine/sampling/loop_detector.h"

#include <utility>

namespace longhaul {
namespace {

constexpr size_t kLongestPeriod = 2048;
// Past the second time. A rule of dashes, or a refrain, is shorter.
constexpr size_t kMoreBytes = 256;

}  // namespace

void LoopDetector::Push(std::string_view piece) {
  for (const char byte : piece) {
    if (at_line_start_ && byte >= '0' && byte <= '9' && number_.size() < 4) {
      number_ += byte;
      continue;
    }
    // A list of nothing but numbers, or of decimals, does differ by them.
    if (!number_.empty() && at_line_start_ && (byte == '.' || byte == ')')) {
      number_ += byte;
      at_line_start_ = false;
      continue;
    }
    if (!at_line_start_ && byte == ' ') number_.clear();
    at_line_start_ = byte == '\n' || (at_line_start_ && byte == ' ' && number_.empty());
    for (const char held : std::exchange(number_, {})) Add(held);
    Add(byte);
  }
}

void LoopDetector::Add(char byte) {
  for (size_t period = 1; period <= matches_.size(); ++period) {
    int32_t& count = matches_[period - 1];
    count = text_[text_.size() - period] == byte ? count + 1 : 0;
    looping_ = looping_ || static_cast<size_t>(count) >= period + kMoreBytes;
  }
  if (matches_.size() < kLongestPeriod) matches_.push_back(0);
  if (text_.size() == 2 * kLongestPeriod) text_.erase(0, kLongestPeriod);
  text_ += byte;
}

}  // namespace longhaul
