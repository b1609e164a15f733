// Places in a source file where an editor would be asked to finish a name from other files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/tokenizer/tokenizer.h"

namespace longhaul::bench {

struct Cursor {
  std::string before;  // All of the file up to it.
  std::string name;
  size_t typed = 0;  // The bytes of the name that end `before`.

  // Whether a continuation has the rest of the name, and no more of one.
  bool IsFinishedBy(std::string_view continuation) const;
};

// One at the first use in `file` of each name of several parts that `project` has, in order. The
// name's first part has been typed, to the end of a token.
std::vector<Cursor> FindCursors(std::string_view project, std::string_view file,
                                const Tokenizer& tokenizer);

// What an editor with no model offers: the name that the project and the file so far use most, of
// those that go on from what is typed.
std::string CommonestName(std::string_view project, const Cursor& cursor);

}  // namespace longhaul::bench
