#include "tests/gpusim/ptx/lexer.h"

#include <algorithm>
#include <charconv>

#include "tests/gpusim/ptx/fault.h"

namespace gpusim {
namespace {

bool InWord(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.' || c == '%' || c == '$';
}

}  // namespace

std::string_view Lexer::Take() {
  const std::string_view taken = token_;
  const auto next_is = [&](std::string_view text) { return text_.substr(at_).starts_with(text); };
  while (at_ < text_.size()) {
    size_t end = at_ + 1;
    if (next_is("//")) {
      end = std::min(text_.find('\n', at_), text_.size());
    } else if (next_is("/*")) {
      end = std::min(text_.find("*/", at_), text_.size() - 2) + 2;
    } else if (text_[at_] > ' ') {
      break;
    }
    for (; at_ < end; ++at_) line_ += text_[at_] == '\n' ? 1 : 0;
  }
  const size_t first = at_;
  if (next_is("\"")) at_ = std::min(text_.find('"', at_ + 1), text_.size() - 1) + 1;
  while (at_ < text_.size() && (InWord(text_[at_]) || next_is("::"))) {
    at_ += text_[at_] == ':' ? 2 : 1;
  }
  if (at_ == first && at_ < text_.size()) ++at_;
  token_ = text_.substr(first, at_ - first);
  return taken;
}

bool Lexer::Accept(std::string_view token) {
  if (token_ != token) return false;
  Take();
  return true;
}

void Lexer::Expect(std::string_view token) {
  if (!Accept(token)) Fail("expected " + std::string(token) + " before " + std::string(token_));
}

uint64_t Lexer::TakeNumber() {
  const bool negative = Accept("-");
  std::string_view digits = token_;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = 10;
  if (digits.size() > 1 && digits[0] == '0') {
    base = digits[1] <= '9' ? 8 : (digits[1] | 32) == 'b' ? 2 : 16;
    digits.remove_prefix(base == 8 ? 1 : 2);
  }
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) Fail("bad number " + std::string(token_));
  Take();
  return negative ? -value : value;
}

void Lexer::SkipPast(std::string_view token) {
  while (!token_.empty() && token_ != token) Take();
  Expect(token);
}

void Lexer::SkipLine() {
  for (const int line = line_; line_ == line && !token_.empty();) Take();
}

void Lexer::Fail(const std::string& message) const {
  throw Fault{cudaErrorInvalidPtx, message + "\n  " + QuoteLine(text_, line_)};
}

std::string QuoteLine(std::string_view ptx, int line) {
  for (int i = 1; i < line; ++i) ptx.remove_prefix(ptx.find('\n') + 1);
  ptx.remove_prefix(std::min(ptx.find_first_not_of(" \t"), ptx.size()));
  return "PTX line " + std::to_string(line) + ": " + std::string(ptx.substr(0, ptx.find('\n')));
}

}  // namespace gpusim
