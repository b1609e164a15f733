#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "engine/common/byte_range.h"

namespace longhaul {

// A pre-tokeniser's pattern. tokenizer.json writes these for Oniguruma, and PCRE2 runs them here.
class Regex {
 public:
  // Throws Error for a pattern that is wrong, can match nothing, or means something else to PCRE2.
  explicit Regex(std::string_view pattern);
  static Regex Literal(std::string_view text);

  // The state of a search. For one thread; the Regex must outlive it.
  class Matcher {
   public:
    explicit Matcher(const Regex& regex);
    Matcher(Matcher&&) noexcept;
    ~Matcher();

    // The first match at or after byte `from`. `text` must be valid UTF-8: it is not checked.
    std::optional<ByteRange> Find(std::string_view text, int64_t from);

   private:
    struct State;
    std::unique_ptr<State> state_;
  };

 private:
  struct Code;
  std::shared_ptr<const Code> code_;
};

}  // namespace longhaul
