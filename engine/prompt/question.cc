#include "engine/prompt/question.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "engine/common/boundary.h"
#include "engine/common/utf8.h"
#include "io/strings.h"

namespace longhaul {
namespace {

constexpr auto kNone = std::string_view::npos;
constexpr size_t kMostListingBytes = 64 << 10;

// The paragraphs that start in `range`, or less than a line after its start.
std::vector<ByteRange> ParagraphsIn(std::string_view text, size_t begin, size_t end) {
  std::vector<ByteRange> paragraphs;
  bool apart = begin == 0;
  for (size_t at = begin == 0 ? 0 : text.find('\n', begin), next = 0; at < end; at = next + 1) {
    next = std::min(text.find('\n', at), text.size());
    const bool blank = Trimmed(text.substr(at, next - at)).begin == static_cast<int64_t>(next - at);
    if (!blank && apart) paragraphs.push_back({static_cast<int64_t>(at)});
    if (!blank && !paragraphs.empty()) paragraphs.back().end = static_cast<int64_t>(next);
    apart = blank && (at == 0 || text[at - 1] == '\n');
  }
  return paragraphs;
}

// One that the writer asks, and not someone who is quoted. Nor is it in an address or in code.
bool HasQuestionMark(std::string_view text) {
  bool quoted = false;
  for (size_t at = 0, next = 0; at < text.size(); at = next) {
    next = at + CharBytes(text[at]);
    const char32_t c = CharAt(text, at);
    if (c == U'"') quoted = !quoted;
    if (c == U'“' || c == U'«' || c == U'「') quoted = true;
    if (c == U'”' || c == U'»' || c == U'」') quoted = false;
    const bool ends =
        next == text.size() || IsSpace(text[next]) || text[next] == '\r' || text[next] == '<';
    if (!quoted && (c == U'？' || c == U'؟' || (c == U'?' && ends))) return true;
  }
  return false;
}

bool OpensRequest(std::string_view text) {
  constexpr std::string_view kOpeners =
      " describe explain extract find give how list name please quote rewrite show sum summarise"
      " summarize tell translate what when where which who why write ";
  std::string word(text.substr(0, std::min<size_t>(16, text.find_first_of(" ,\n"))));
  if (!word.empty()) word[0] |= 0x20;
  // A story's paragraph may start with "When" too, but seldom ends with its first line.
  return IsAmong(word, kOpeners) && text.size() <= 200 && text.find('\n') == kNone &&
         (!word.starts_with("wh") || !text.ends_with('.'));
}

bool Asks(std::string_view message, ByteRange paragraph) {
  const std::string_view text = Slice(message, paragraph);
  return text.size() <= kMostQuestionBytes && (HasQuestionMark(text) || OpensRequest(text));
}

// An element of markup, or lines of which few are sentences.
bool IsListing(std::string_view text) {
  text = Slice(text, Trimmed(text));
  if (text.starts_with('<') && text.ends_with('>')) return true;
  const std::vector<std::string_view> lines = SplitAt(text, '\n');
  const auto sentences = std::ranges::count_if(lines, [](std::string_view line) {
    return EndsSentence(line) || std::ranges::count(Slice(line, Trimmed(line)), ' ') > 6;
  });
  return lines.size() > 2 && 5 * sentences <= std::ssize(lines);
}

std::optional<ByteRange> AboveListing(std::string_view message) {
  const size_t end = message.size();
  const std::vector<ByteRange> paragraphs =
      ParagraphsIn(message, end - std::min(end, kMostListingBytes), end);
  for (auto at = paragraphs.rbegin(); at != paragraphs.rend(); ++at) {
    if (!Asks(message, *at)) continue;
    return IsListing(message.substr(at->end)) ? std::optional(*at) : std::nullopt;
  }
  return std::nullopt;
}

// The first paragraph, or else the first line.
std::optional<ByteRange> AtStart(std::string_view message) {
  const std::vector<ByteRange> paragraphs = ParagraphsIn(message, 0, kMostQuestionBytes);
  // A greeting or a word about the text may come before it.
  for (size_t i = 0; i < std::min<size_t>(2, paragraphs.size()); ++i) {
    ByteRange own = paragraphs[i];
    if (static_cast<size_t>(own.end) > kMostQuestionBytes) {
      own.end = static_cast<int64_t>(std::min(message.size(), message.find('\n', own.begin)));
    }
    if (Asks(message, own)) return own;
    if (own.end - own.begin > 100) break;
  }
  return std::nullopt;
}

}  // namespace

ByteRange FindQuestion(std::string_view message) {
  const int64_t size = std::ssize(message);
  message = message.substr(0, Trimmed(message).end);
  if (message.size() <= kMostQuestionBytes) return {0, size};
  const size_t earliest = message.size() - kMostQuestionBytes;
  const std::vector<ByteRange> tail = ParagraphsIn(message, earliest, message.size());
  const auto asking = std::find_if(tail.rbegin(), tail.rend(), [&](ByteRange paragraph) {
    return HasQuestionMark(Slice(message, paragraph));
  });
  const ByteRange last = {
      tail.empty() ? Snap(message, static_cast<int64_t>(earliest), 1, kMostQuestionBytes - 64)
                   : (asking != tail.rend() ? *asking : tail.back()).begin,
      size};
  const bool ends_asking =
      tail.empty() ? message.ends_with('?') || message.ends_with("？") : Asks(message, tail.back());
  if (ends_asking) return last;
  // Options or instructions may follow a question, and so may the rest of a pasted text.
  if (asking != tail.rend()) return AtStart(message).value_or(last);
  return AboveListing(message).value_or(AtStart(message).value_or(last));
}

}  // namespace longhaul
