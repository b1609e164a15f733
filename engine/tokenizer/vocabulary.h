#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tokenizer/string_table.h"

namespace longhaul {

// Tokens, spelt as in tokenizer.json, and their ids. Ids may have gaps.
class Vocabulary {
 public:
  struct Traits {
    bool in_model = false;  // Listed in model.vocab, and not only among the added tokens.
    bool control = false;
    bool special = false;
  };

  // Throws Error for an id that is out of range, or a token or id that is taken.
  void Add(std::string_view token, int64_t id, Traits traits);
  void Mark(int32_t id, bool control, bool special);

  std::optional<int32_t> Find(std::string_view token) const;
  // Finds only the tokens that BPE may make of text.
  std::optional<int32_t> FindPlain(std::string_view token) const;

  // Any id may be asked for. One with no token is empty and has no trait.
  std::string_view token(int32_t id) const;
  Traits traits(int32_t id) const { return Has(id) ? entries_[id].traits : Traits{}; }
  bool Has(int64_t id) const {
    return id >= 0 && id < size() && entries_[id].index != StringTable::kAbsent;
  }
  int64_t size() const { return static_cast<int64_t>(entries_.size()); }

 private:
  struct Entry {
    int32_t index = StringTable::kAbsent;
    Traits traits;
  };

  StringTable tokens_;
  std::vector<int32_t> ids_;    // By index in tokens_.
  std::vector<Entry> entries_;  // By id.
};

// Byte-level vocabularies spell each byte as one printable character: a space is "Ġ".
std::string SpellBytes(std::string_view bytes);
// The inverse, or nothing if `token` has a character that spells no byte.
std::optional<std::string> UnspellBytes(std::string_view token);

// Byte-fallback vocabularies spell a byte as "<0x0A>".
std::string FallbackToken(uint8_t byte);
std::optional<uint8_t> FallbackByte(std::string_view token);

}  // namespace longhaul
