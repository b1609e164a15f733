// Splits PTX into words and single punctuation marks.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpusim {

// A copy goes on from the same place, independently. Errors throw Fault.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { Take(); }

  std::string_view peek() const { return token_; }  // empty at the end
  int line() const { return line_; }

  std::string_view Take();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  // With an optional sign. A float written in hexadecimal gives its bits.
  uint64_t TakeNumber();
  void SkipPast(std::string_view token);
  void SkipLine();

  [[noreturn]] void Fail(const std::string& message) const;

 private:
  std::string_view text_, token_;
  size_t at_ = 0;
  int line_ = 1;
};

// "PTX line N: " and its text.
std::string QuoteLine(std::string_view ptx, int line);

}  // namespace gpusim
