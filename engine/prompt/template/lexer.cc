#include "engine/prompt/template/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "engine/common/utf8.h"
#include "engine/prompt/template/budget.h"
#include "engine/prompt/template/characters.h"

namespace longhaul::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

// Jinja reads CRLF and CR as LF, and drops one final newline.
std::string NormalizeNewlines(std::string_view source) {
  std::string out(source);
  UnifyLineEnds(out);
  if (out.ends_with('\n')) out.pop_back();
  return out;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> Run() && {
    while (!rest().empty()) {
      const size_t tag = FindTag();
      LexText(tag);
      if (tag == kNowhere) break;
      if (rest().starts_with("{#")) {
        SkipComment();
      } else if (IsBareTag(at_, "raw")) {
        LexRaw();
      } else {
        LexTag();
      }
    }
    tokens_.push_back({Token::Kind::kEnd, "", line_});
    return std::move(tokens_);
  }

 private:
  std::string_view rest() const { return source_.substr(at_); }
  char CharAt(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  bool IsSign(size_t at) const { return CharAt(at) == '-' || CharAt(at) == '+'; }

  std::string_view Take(size_t bytes) {
    const std::string_view taken = source_.substr(at_, bytes);
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    at_ += taken.size();
    return taken;
  }

  bool Accept(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    Take(text.size());
    return true;
  }

  void SkipSpace() { Take(LeadingSpace(rest())); }
  void SkipOpening() { Take(IsSign(at_ + 2) ? 3 : 2); }

  // Takes the end of a tag, and the whitespace that it controls.
  bool AcceptClosing(std::string_view closing) {
    const bool is_block = closing != "}}";
    const char sign = IsSign(at_) ? CharAt(at_) : '\0';
    const size_t sign_bytes = sign == '\0' ? 0 : 1;
    if (!rest().substr(sign_bytes).starts_with(closing) || (sign == '+' && !is_block)) return false;
    Take(sign_bytes + closing.size());
    if (sign == '-') SkipSpace();
    if (sign == '\0' && is_block) Accept("\n");
    return true;
  }

  size_t FindTag() const {
    for (size_t at = source_.find('{', at_); at != kNowhere; at = source_.find('{', at + 1)) {
      const char next = CharAt(at + 1);
      if (next == '{' || next == '%' || next == '#') return at;
    }
    return kNowhere;
  }

  // Whether {% name %} starts at `at`.
  bool IsBareTag(size_t at, std::string_view name) const {
    if (source_.substr(at, 2) != "{%") return false;
    std::string_view tag = source_.substr(at + (IsSign(at + 2) ? 3 : 2));
    tag.remove_prefix(LeadingSpace(tag));
    if (!tag.starts_with(name)) return false;
    tag.remove_prefix(name.size());
    tag.remove_prefix(LeadingSpace(tag));
    return tag.starts_with("%}") || tag.starts_with("-%}") || tag.starts_with("+%}");
  }

  // Takes the text before the tag at `tag`, less the whitespace that the tag controls.
  void LexText(size_t tag) {
    const int line = line_;
    const bool starts_line = at_ == 0 || source_[at_ - 1] == '\n';
    std::string_view text = Take(tag == kNowhere ? kNowhere : tag - at_);
    if (tag != kNowhere && CharAt(tag + 2) == '-') {
      text.remove_suffix(TrailingSpace(text));
    } else if (tag != kNowhere && CharAt(tag + 2) != '+' && CharAt(tag + 1) != '{') {
      const size_t last_line = text.rfind('\n') + 1;
      const std::string_view indent = text.substr(last_line);
      if ((last_line > 0 || starts_line) && LeadingSpace(indent) == std::ssize(indent)) {
        text.remove_suffix(indent.size());
      }
    }
    if (!text.empty()) tokens_.push_back({Token::Kind::kText, std::string(text), line});
  }

  void SkipComment() {
    SkipOpening();
    const size_t end = rest().find("#}");
    if (end == kNowhere) FailAt(line_, "a comment is not closed");
    Take(end > 0 && IsSign(at_ + end - 1) ? end - 1 : end);
    AcceptClosing("#}");
  }

  void LexRaw() {
    const int line = line_;
    // Unlike other blocks, this one keeps the newline after its opening tag.
    if (Take(rest().find("%}") + 2).ends_with("-%}")) SkipSpace();
    size_t end = source_.find("{%", at_);
    while (end != kNowhere && !IsBareTag(end, "endraw")) end = source_.find("{%", end + 1);
    if (end == kNowhere) FailAt(line, "'raw' is not closed: expected 'endraw'");
    LexText(end);
    SkipOpening();
    SkipSpace();
    Accept("endraw");
    SkipSpace();
    AcceptClosing("%}");
  }

  void LexTag() {
    const int opened = line_;
    const std::string opening(rest().substr(0, 2));
    const std::string closing = opening == "{{" ? "}}" : "%}";
    tokens_.push_back({Token::Kind::kOperator, opening, opened});
    SkipOpening();
    // Inside a dict, }} is two braces.
    for (int open_braces = 0;;) {
      SkipSpace();
      if (rest().empty()) FailAt(opened, "'{}' is not closed: expected '{}'", opening, closing);
      const int line = line_;
      if (open_braces <= 0 && AcceptClosing(closing)) {
        tokens_.push_back({Token::Kind::kTagEnd, closing, line});
        return;
      }
      open_braces += int{CharAt(at_) == '{'} - int{CharAt(at_) == '}'};
      tokens_.push_back(LexWord());
    }
  }

  Token LexWord() {
    const char first = CharAt(at_);
    if (first == '"' || first == '\'') return LexString();
    if (IsDigit(first)) return LexNumber();
    if (IsLetter(first)) {
      size_t end = at_;
      while (IsLetter(CharAt(end)) || IsDigit(CharAt(end))) ++end;
      return {Token::Kind::kName, std::string(Take(end - at_)), line_};
    }
    for (const char* pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (Accept(pair)) return {Token::Kind::kOperator, pair, line_};
    }
    if (std::string_view("+-*/%~<>=()[]{}.,:|").find(first) == kNowhere) {
      FailAt(line_, "unexpected character U+{:04X}", FirstCharacter(rest()).code);
    }
    return {Token::Kind::kOperator, std::string(Take(1)), line_};
  }

  size_t SkipDigits(size_t at) const {
    while (IsDigit(CharAt(at)) || (CharAt(at) == '_' && IsDigit(CharAt(at + 1)))) ++at;
    return at;
  }

  Token LexNumber() {
    const size_t integer_end = SkipDigits(at_);
    size_t end = integer_end;
    if (source_[at_ - 1] != '.') {  // `rows.0.1` is two subscripts.
      if (CharAt(end) == '.' && IsDigit(CharAt(end + 1))) end = SkipDigits(end + 1);
      const size_t exponent = end + (IsSign(end + 1) ? 2 : 1);
      if ((CharAt(end) == 'e' || CharAt(end) == 'E') && IsDigit(CharAt(exponent))) {
        end = SkipDigits(exponent);
      }
    }
    std::string digits(Take(end - at_));
    std::erase(digits, '_');
    return {end == integer_end ? Token::Kind::kInteger : Token::Kind::kFloat, std::move(digits),
            line_};
  }

  Token LexString() {
    Token token{Token::Kind::kString, "", line_};
    const std::string_view quote = Take(1);
    while (!Accept(quote)) {
      if (rest().empty()) FailAt(token.line, "a string is not closed");
      token.text += Accept("\\") ? LexEscape() : std::string(Take(1));
    }
    return token;
  }

  // Python's escapes, after the backslash. An unknown one stands for itself.
  std::string LexEscape() {
    constexpr std::string_view kNames = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (const size_t known = kNames.find(CharAt(at_)); known != kNowhere) {
      Take(1);
      return {kMeanings[known]};
    }
    if (Accept("\n")) return "";
    if (Accept("x")) return LexCharacterCode(16, 2, 2);
    if (Accept("u")) return LexCharacterCode(16, 4, 4);
    if (Accept("U")) return LexCharacterCode(16, 8, 8);
    if (CharAt(at_) >= '0' && CharAt(at_) <= '7') return LexCharacterCode(8, 1, 3);
    if (Accept("N")) FailAt(line_, "the escape \\N is not supported");
    return "\\";
  }

  std::string LexCharacterCode(int base, int min_digits, int max_digits) {
    const std::string_view digits = rest().substr(0, max_digits);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    if (end - digits.data() < min_digits || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
      FailAt(line_, "an escape in a string names no character");
    }
    Take(end - digits.data());
    return EncodeCharacter(static_cast<int32_t>(code));
  }

  std::string_view source_;
  size_t at_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Lex(std::string_view source) {
  if (std::ssize(source) > kMaxSourceBytes) {
    FailAt(1, "the template has {} bytes, and the limit is {}", source.size(), kMaxSourceBytes);
  }
  const std::string normalized = NormalizeNewlines(source);
  if (const size_t valid = ValidUtf8Bytes(normalized); valid < normalized.size()) {
    const auto line = 1 + std::count(normalized.data(), normalized.data() + valid, '\n');
    FailAt(static_cast<int>(line), "the template is not valid UTF-8");
  }
  return Lexer(normalized).Run();
}

}  // namespace longhaul::jinja
