#include "engine/tokenizer/vocabulary.h"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "engine/common/utf8.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Far above any published vocabulary. It keeps one wrong id from taking gigabytes.
constexpr int64_t kMaxId = (1 << 22) - 1;

// Printable Latin-1 stands for itself, and the other 68 bytes take U+0100 onwards in order.
struct ByteAlphabet {
  std::array<char32_t, 256> character{};
  std::array<int16_t, 256 + 68> byte{};

  constexpr ByteAlphabet() {
    byte.fill(-1);
    char32_t spare = 256;
    for (int16_t b = 0; b < 256; ++b) {
      const bool printable = (b > 0x20 && b < 0x7F) || (b > 0xA0 && b != 0xAD);
      character[b] = printable ? b : spare++;
      byte[character[b]] = b;
    }
  }
};
constexpr ByteAlphabet kAlphabet;

}  // namespace

void Vocabulary::Add(std::string_view token, int64_t id, Traits traits) {
  if (id < 0 || id > kMaxId) {
    throw Error(
        ErrorCode::kBadInput,
        fmt::format("the token \"{}\" has id {}, which is outside 0 to {}", token, id, kMaxId));
  }
  if (Has(id)) {
    throw Error(ErrorCode::kBadInput, fmt::format("the tokens \"{}\" and \"{}\" share id {}",
                                                  tokens_[entries_[id].index], token, id));
  }
  const auto [index, is_new] = tokens_.Insert(token);
  if (!is_new) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the token \"{}\" has two ids, {} and {}", token, ids_[index], id));
  }
  ids_.push_back(static_cast<int32_t>(id));
  if (id >= size()) entries_.resize(id + 1);
  entries_[id] = {index, traits};
}

void Vocabulary::Mark(int32_t id, bool control, bool special) {
  entries_[id].traits.control = control;
  entries_[id].traits.special = special;
}

std::optional<int32_t> Vocabulary::Find(std::string_view token) const {
  const int32_t index = tokens_.Find(token);
  if (index == StringTable::kAbsent) return std::nullopt;
  return ids_[index];
}

std::optional<int32_t> Vocabulary::FindPlain(std::string_view token) const {
  const std::optional<int32_t> id = Find(token);
  if (!id || !traits(*id).in_model || traits(*id).control) return std::nullopt;
  return id;
}

std::string_view Vocabulary::token(int32_t id) const {
  return Has(id) ? tokens_[entries_[id].index] : std::string_view();
}

std::string SpellBytes(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) AppendUtf8(kAlphabet.character[static_cast<uint8_t>(byte)], token);
  return token;
}

std::optional<std::string> UnspellBytes(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size(); at += CharBytes(token[at])) {
    const char32_t character = CharAt(token, at);
    if (character >= kAlphabet.byte.size() || kAlphabet.byte[character] < 0) return std::nullopt;
    bytes += static_cast<char>(kAlphabet.byte[character]);
  }
  return bytes;
}

std::string FallbackToken(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<uint8_t> FallbackByte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return byte;
}

}  // namespace longhaul
