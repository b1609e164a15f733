#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul {

// Tells when a text has said the same thing twice in a row, and has gone on with it for some lines
// more. The numbers of a list's items don't count as a difference.
class LoopDetector {
 public:
  void Push(std::string_view piece);
  bool looping() const { return looping_; }

 private:
  void Add(char byte);

  std::string text_;    // Its end, without those numbers.
  std::string number_;  // Digits that start a line, until what follows shows what they are.
  bool at_line_start_ = true;
  // By period less one: how many bytes in a row have equalled the one that far before.
  std::vector<int32_t> matches_;
  bool looping_ = false;
};

}  // namespace longhaul
