#include "engine/search/excerpts.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/common/boundary.h"

namespace longhaul {
namespace {

struct Excerpt {
  int32_t passage = 0;
  ByteRange range;
  std::string text;
  int64_t tokens = 0;
};

void AddOnce(Source source, std::vector<Source>& sources) {
  // A long line can hold several passages.
  const bool listed = std::ranges::any_of(sources, [&](const Source& other) {
    return other.path == source.path && other.first_line <= source.first_line &&
           other.last_line >= source.last_line;
  });
  if (!listed) sources.push_back(std::move(source));
}

}  // namespace

Excerpts Pack(const Passages& passages, const Chosen& chosen, int64_t budget_tokens,
              const Tokenizer& tokenizer) {
  const auto make = [&](int32_t passage, ByteRange range, bool titled = true) {
    std::string text =
        (titled ? passages.Title(passage) : "") + passages.Body(passage, range) + "\n\n";
    const int64_t tokens = std::ssize(tokenizer.EncodeBare(text).ids);
    return Excerpt{passage, range, std::move(text), tokens};
  };
  std::vector<Excerpt> taken;
  for (const Candidate& candidate : chosen.candidates) {
    Excerpt excerpt = make(candidate.passage, candidate.core);
    // Rather than have nothing, the best goes without its title, and then without its end.
    for (ByteRange range = candidate.core;
         taken.empty() && excerpt.tokens > budget_tokens && range.begin < range.end;) {
      excerpt = make(candidate.passage, range, false);
      const int64_t bytes = range.end - range.begin;
      range.end =
          Snap(passages.text(), range.begin + bytes * 7 / 8, -1, std::max<int64_t>(3, bytes / 8));
    }
    if (excerpt.tokens > budget_tokens) continue;
    budget_tokens -= excerpt.tokens;
    taken.push_back(std::move(excerpt));
  }
  for (Excerpt& excerpt : taken) {
    Excerpt whole = make(excerpt.passage, passages[excerpt.passage].text);
    if (whole.tokens - excerpt.tokens > budget_tokens) continue;
    budget_tokens -= whole.tokens - excerpt.tokens;
    excerpt = std::move(whole);
  }

  Excerpts excerpts = {.omitted = std::ssize(chosen.equals), .weak = chosen.weak};
  for (const Excerpt& excerpt : taken) {
    AddOnce(passages.Locate(excerpt.passage, excerpt.range), excerpts.sources);
    if (std::optional<Source> header = passages.LocateHeader(excerpt.passage)) {
      AddOnce(std::move(*header), excerpts.sources);
    }
    excerpts.omitted -= std::ranges::count(chosen.equals, excerpt.passage);
  }
  // Records tell their story in their own order. Otherwise the best goes next to the question.
  const auto is_record = [&](const Excerpt& one) {
    return passages[one.passage].kind == Passage::Kind::kRecord;
  };
  if (std::ranges::all_of(taken, is_record)) {
    std::ranges::sort(taken, std::greater(), &Excerpt::passage);
  }
  for (const Excerpt& excerpt : taken) excerpts.text.insert(0, excerpt.text);
  return excerpts;
}

}  // namespace longhaul
