#include "engine/tokenizer/added_tokens.h"

#include <algorithm>

#include "engine/common/utf8.h"

namespace longhaul {
namespace {

bool StandsAlone(std::string_view text, ByteRange range) {
  return (range.begin == 0 || !IsWordChar(CharAt(text, PreviousChar(text, range.begin)))) &&
         (range.end == std::ssize(text) || !IsWordChar(CharAt(text, range.end)));
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::stable_sort(tokens_.begin(), tokens_.end(),
                   [](const AddedToken& a, const AddedToken& b) { return a.content < b.content; });
  for (const AddedToken& token : tokens_) {
    is_first_byte_[static_cast<uint8_t>(token.content[0])] = true;
  }
}

std::optional<AddedTokens::Match> AddedTokens::Find(std::string_view text, int64_t from,
                                                    const ControlFilter& allow) const {
  if (tokens_.empty()) return std::nullopt;
  for (int64_t at = from; at < std::ssize(text); ++at) {
    if (!is_first_byte_[static_cast<uint8_t>(text[at])]) continue;
    const AddedToken* token = LongestAt(text, at, allow);
    if (token == nullptr) continue;
    ByteRange range{at, at + std::ssize(token->content)};
    while (token->strip_left && range.begin > from) {
      const size_t previous = PreviousChar(text, range.begin);
      if (!IsWhiteSpace(CharAt(text, previous))) break;
      range.begin = static_cast<int64_t>(previous);
    }
    while (token->strip_right && range.end < std::ssize(text) &&
           IsWhiteSpace(CharAt(text, range.end))) {
      range.end += static_cast<int64_t>(CharBytes(text[range.end]));
    }
    return Match{token->id, range};
  }
  return std::nullopt;
}

const AddedToken* AddedTokens::LongestAt(std::string_view text, int64_t at,
                                         const ControlFilter& allow) const {
  const AddedToken* longest = nullptr;
  // [first, last) are the tokens that are longer than `depth` and match that far.
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (int64_t depth = 0; first != last && at + depth < std::ssize(text); ++depth) {
    const auto byte = static_cast<uint8_t>(text[at + depth]);
    const auto byte_of = [&](const AddedToken& t) {
      return static_cast<uint8_t>(t.content[depth]);
    };
    first = std::partition_point(first, last, [&](const auto& t) { return byte_of(t) < byte; });
    last = std::partition_point(first, last, [&](const auto& t) { return byte_of(t) == byte; });
    for (; first != last && std::ssize(first->content) == depth + 1; ++first) {
      const ByteRange range{at, at + depth + 1};
      if (first->single_word && !StandsAlone(text, range)) continue;
      if (!first->control || allow(range)) longest = &*first;
    }
  }
  return longest;
}

}  // namespace longhaul
