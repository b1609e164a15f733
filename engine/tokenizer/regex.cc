#include "engine/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <array>
#include <limits>
#include <new>
#include <string>

#include "engine/common/utf8.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string Describe(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

[[noreturn]] void Refuse(std::string_view pattern, std::string_view reason) {
  throw Error(ErrorCode::kBadInput,
              fmt::format("the pattern \"{}\" is not supported: {}", pattern, reason));
}

// PCRE2's \s takes in U+180E, which Unicode and Oniguruma don't count as white space. The two also
// differ on what a word character is, on \h and \v, and on classes within classes.
std::string Translate(std::string_view pattern) {
  std::string translated;
  bool in_class = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view two = pattern.substr(at, 2);
    if (two.size() == 2 && two[0] == '\\') {
      if (std::string_view("wWbBhHvC").find(two[1]) != std::string_view::npos) {
        Refuse(pattern, fmt::format("it uses {}", two));
      }
      translated += two[1] == 's' ? "\\p{White_Space}" : two[1] == 'S' ? "\\P{White_Space}" : two;
      ++at;
      continue;
    }
    if (in_class && (two[0] == '[' || two == "&&")) Refuse(pattern, "it combines classes");
    if (two[0] == '[' || two[0] == ']') in_class = two[0] == '[';
    translated += two[0];
  }
  return translated;
}

}  // namespace

struct Regex::Code {
  Owned<pcre2_code> compiled;
  bool jit;  // False where the system forbids executable memory.
};

Regex::Regex(std::string_view pattern) {
  const std::string translated = Translate(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  Owned<pcre2_code> compiled(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr),
      pcre2_code_free);
  if (!compiled) Refuse(pattern, Describe(error));
  uint32_t matches_empty = 0;
  pcre2_pattern_info(compiled.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0) Refuse(pattern, "it can match the empty string");
  const bool jit = pcre2_jit_compile(compiled.get(), PCRE2_JIT_COMPLETE) == 0;
  code_ = std::make_shared<const Code>(Code{std::move(compiled), jit});
}

Regex Regex::Literal(std::string_view text) {
  std::string pattern;
  for (size_t at = 0; at < text.size(); at += CharBytes(text[at])) {
    pattern += fmt::format("\\x{{{:X}}}", static_cast<uint32_t>(CharAt(text, at)));
  }
  return Regex(pattern);
}

struct Regex::Matcher::State {
  const Code* code;
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Regex::Matcher::Matcher(const Regex& regex)
    : state_(std::make_unique<State>(State{regex.code_.get()})) {
  if (!state_->data || !state_->context) throw std::bad_alloc();
  // Backing out of a long run of spaces takes a step for each, and the default allows ten million.
  pcre2_set_match_limit(state_->context.get(), std::numeric_limits<int32_t>::max());
}

Regex::Matcher::Matcher(Matcher&&) noexcept = default;
Regex::Matcher::~Matcher() = default;

std::optional<ByteRange> Regex::Matcher::Find(std::string_view text, int64_t from) {
  const auto run = [&](auto match, uint32_t options) {
    return match(state_->code->compiled.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                 text.size(), from, options | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                 state_->data.get(), state_->context.get());
  };
  int result = state_->code->jit ? run(pcre2_jit_match, 0) : PCRE2_ERROR_JIT_STACKLIMIT;
  // The interpreter keeps its stack on the heap.
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = run(pcre2_match, PCRE2_NO_JIT);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) {
    throw Error(ErrorCode::kBadInput,
                "the tokenizer's pattern could not split this text: " + Describe(result));
  }
  const PCRE2_SIZE* match = pcre2_get_ovector_pointer(state_->data.get());
  return ByteRange{static_cast<int64_t>(match[0]), static_cast<int64_t>(match[1])};
}

}  // namespace longhaul
