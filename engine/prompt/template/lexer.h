#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace longhaul::jinja {

struct Token {
  enum class Kind {
    kText,     // Outside tags, after whitespace control.
    kName,     // Keywords too.
    kString,   // With its escapes resolved.
    kInteger,  // Without underscores, as is kFloat.
    kFloat,
    kOperator,  // Punctuation, {{ and {%.
    kTagEnd,    // }} and %}.
    kEnd,
  };

  Kind kind;
  std::string text;
  int line;
};

// Lexes as Jinja does with trim_blocks and lstrip_blocks on. The last token is kEnd. Throws Fault.
std::vector<Token> Lex(std::string_view source);

}  // namespace longhaul::jinja
