#include "bench/tasks/metrics.h"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <set>
#include <vector>

#include "engine/common/utf8.h"

namespace longhaul::bench {
namespace {

using Words = std::vector<std::string>;

// The runs of characters that don't part words.
template <typename Parts>
Words Split(std::string_view text, const Parts& parts) {
  Words words(1);
  for (size_t at = 0; at < text.size(); at += CharBytes(text[at])) {
    if (!parts(CharAt(text, at))) {
      words.back() += text.substr(at, CharBytes(text[at]));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

Words Lines(std::string_view text) {
  return Split(text, [](char32_t c) { return c == '\n'; });
}

Words Characters(std::string_view text) {
  Words characters;
  for (size_t at = 0; at < text.size(); at += CharBytes(text[at])) {
    characters.emplace_back(text.substr(at, CharBytes(text[at])));
  }
  return characters;
}

bool IsDigit(char32_t c) { return c >= '0' && c <= '9'; }
bool IsAsciiPunctuation(char32_t c) { return c < 128 && std::ispunct(static_cast<int>(c)) != 0; }
bool IsAsciiWord(char32_t c) { return c < 128 && std::isalnum(static_cast<int>(c)) != 0; }

Words Numbers(std::string_view text) {
  return Split(text, [](char32_t c) { return !IsDigit(c); });
}

// In small letters, less the characters that it drops.
std::string Lowered(std::string_view text, bool (*drops)(char32_t) = nullptr) {
  std::string lowered;
  for (size_t at = 0; at < text.size(); at += CharBytes(text[at])) {
    const char32_t c = CharAt(text, at);
    if (drops != nullptr && drops(c)) continue;
    AppendUtf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(c)), lowered);
  }
  return lowered;
}

double Ratio(size_t part, size_t whole) {
  return part == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

size_t Common(Words a, Words b) {
  std::ranges::sort(a);
  std::ranges::sort(b);
  Words both;
  std::ranges::set_intersection(a, b, std::back_inserter(both));
  return both.size();
}

double F1(const Words& a, const Words& b) { return Ratio(2 * Common(a, b), a.size() + b.size()); }

// The places in `a` of a longest common subsequence. Where there are several, the two ROUGE
// packages find different ones: walking back, one drops a word of `a` first, and one a word of `b`.
std::vector<size_t> Subsequence(const Words& a, const Words& b, bool drops_a_first) {
  std::vector<std::vector<int>> longest(a.size() + 1, std::vector<int>(b.size() + 1));
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      longest[i + 1][j + 1] =
          a[i] == b[j] ? longest[i][j] + 1 : std::max(longest[i][j + 1], longest[i + 1][j]);
    }
  }
  std::vector<size_t> places;
  for (size_t i = a.size(), j = b.size(); i > 0 && j > 0;) {
    const int lead = longest[i - 1][j] - longest[i][j - 1];
    if (a[i - 1] == b[j - 1]) {
      places.push_back(--i);
      --j;
    } else {
      --(lead > 0 || (lead == 0 && drops_a_first) ? i : j);
    }
  }
  return places;
}

// The words of each sentence of the answer that it shares, in order, with any of the reply's.
Words Matched(const std::vector<Words>& reply, const std::vector<Words>& answer,
              bool drops_answer_first) {
  Words matched;
  for (const Words& sentence : answer) {
    std::set<size_t> places;
    for (const Words& other : reply) {
      for (const size_t at : Subsequence(sentence, other, drops_answer_first)) places.insert(at);
    }
    for (const size_t at : places) matched.push_back(sentence[at]);
  }
  return matched;
}

Words Joined(const std::vector<Words>& sentences) {
  Words words;
  for (const Words& sentence : sentences)
    words.insert(words.end(), sentence.begin(), sentence.end());
  return words;
}

}  // namespace

double ShareHeld(std::string_view reply, std::span<const std::string> answers, bool any) {
  const std::string text = Lowered(reply);
  const size_t held = std::ranges::count_if(
      answers, [&](const std::string& answer) { return text.find(Lowered(answer)) != text.npos; });
  return Ratio(held, any ? held : answers.size());
}

double HasEveryWord(std::string_view reply, std::string_view answer) {
  const auto words_of = [](std::string_view text) {
    std::string spaced;
    for (const std::string& character : Characters(Lowered(text))) {
      const char32_t c = CharAt(character, 0);
      spaced += c >= 0x3400 && c <= 0x9FFF ? ' ' + character + ' ' : character;
    }
    const Words all = Split(spaced, [](char32_t c) { return !IsWordChar(c); });
    std::set<std::string> words(all.begin(), all.end());
    for (const char* word : {"a", "an", "the", "s"}) words.erase(word);
    return words;
  };
  const std::set<std::string> wanted = words_of(answer);
  return !wanted.empty() && std::ranges::includes(words_of(reply), wanted) ? 1 : 0;
}

double WordF1(std::string_view reply, std::string_view answer) {
  const auto words = [](std::string_view text) {
    Words all = Split(Lowered(text, IsAsciiPunctuation), IsWhiteSpace);
    std::erase_if(all,
                  [](const auto& word) { return word == "a" || word == "an" || word == "the"; });
    return all;
  };
  return F1(words(reply), words(answer));
}

double CharacterF1(std::string_view reply, std::string_view answer) {
  const auto drops = [](char32_t c) {
    return IsWhiteSpace(c) || IsAsciiPunctuation(c) ||
           utf8proc_category_string(static_cast<utf8proc_int32_t>(c))[0] == 'P';
  };
  return F1(Characters(Lowered(reply, drops)), Characters(Lowered(answer, drops)));
}

double RougeL(std::string_view reply, std::string_view answer) {
  const auto sentences = [](std::string_view text) {
    std::vector<Words> all;
    for (const std::string& sentence : Split(text, [](char32_t c) { return c == '.'; })) {
      all.push_back(Split(sentence, IsWhiteSpace));
      if (all.back().empty()) all.back().emplace_back();  // That package sees an empty word.
    }
    return all;
  };
  const auto distinct = [](const Words& words) {
    return std::set(words.begin(), words.end()).size();
  };
  const std::vector<Words> ours = sentences(reply);
  const std::vector<Words> theirs = sentences(answer);
  return Ratio(2 * distinct(Matched(ours, theirs, false)),
               distinct(Joined(ours)) + distinct(Joined(theirs)));
}

double CharacterRougeL(std::string_view reply, std::string_view answer) {
  const auto spaced = [](std::string_view text) {
    std::string result;
    for (const std::string& character : Characters(text)) result.append(" ").append(character);
    return result;
  };
  return RougeL(spaced(reply), spaced(answer));
}

double RougeLsum(std::string_view reply, std::string_view answer) {
  const auto sentences = [](std::string_view text) {
    std::vector<Words> all;
    for (const std::string& line : Lines(Lowered(text))) {
      all.push_back(Split(line, [](char32_t c) { return !IsAsciiWord(c); }));
    }
    return all;
  };
  const std::vector<Words> ours = sentences(reply);
  const std::vector<Words> theirs = sentences(answer);
  return Ratio(2 * Common(Matched(ours, theirs, true), Joined(ours)),
               Joined(ours).size() + Joined(theirs).size());
}

double CodeSimilarity(std::string_view reply, std::string_view answer) {
  for (const std::string& line : Lines(reply)) {
    if (line.find_first_of("`#") != line.npos || line.find("//") != line.npos) continue;
    const Words a = Characters(line);
    const Words b = Characters(answer);
    return std::nearbyint(100 * Ratio(2 * Subsequence(a, b, true).size(), a.size() + b.size())) /
           100;
  }
  return 0;
}

double NumberShare(std::string_view reply, std::string_view answer) {
  const Words given = Numbers(reply);
  const Words right = Numbers(answer);
  return right.empty() ? 0 : Ratio(std::ranges::count(given, right.front()), given.size());
}

double FirstNumber(std::string_view reply, std::string_view answer) {
  const std::string rest(reply.substr(std::min(reply.size(), reply.find_first_of("0123456789"))));
  const std::string number = rest.substr(0, rest.find_first_not_of("0123456789."));
  if (number.empty()) return 0;
  if (answer.find('.') == answer.npos) return Numbers(number).front() == answer ? 1 : 0;
  return std::strtod(number.c_str(), nullptr) == std::strtod(std::string(answer).c_str(), nullptr)
             ? 1
             : 0;
}

double LastNumber(std::string_view reply, std::string_view answer) {
  const Words words = Split(reply, [](char32_t c) { return !IsAsciiWord(c) && c != '-'; });
  return !words.empty() && words.back() == answer ? 1 : 0;
}

double NumbersInOrder(std::string_view reply, std::string_view answer) {
  const auto signed_numbers = [](std::string_view text) {
    Words all = Split(text, [](char32_t c) { return !IsDigit(c) && c != '-'; });
    std::erase(all, "-");
    return all;
  };
  const Words given = signed_numbers(reply);
  const Words right = signed_numbers(answer);
  return Ratio(std::ranges::mismatch(given, right).in2 - right.begin(), right.size());
}

double HasWord(std::string_view reply, std::string_view answer) {
  const Words words = Split(Lowered(reply), [](char32_t c) {
    return IsWhiteSpace(c) || std::u32string_view(U":\"'.,?!{}").find(c) != std::u32string::npos;
  });
  return std::ranges::find(words, Lowered(answer)) != words.end() ? 1 : 0;
}

// The one after "answer" or "option", or else the first that stands alone.
double ChosenLetter(std::string_view reply, std::string_view answer) {
  const Words words = Split(reply, [](char32_t c) { return !IsAsciiWord(c); });
  const auto is_letter = [](const std::string& word) {
    return word.size() == 1 && word[0] >= 'A' && word[0] <= 'D';
  };
  const auto cue = std::ranges::find_if(words, [](const std::string& word) {
    return Lowered(word) == "answer" || Lowered(word) == "option";
  });
  auto chosen = std::find_if(cue, words.end(), is_letter);
  if (chosen == words.end()) chosen = std::ranges::find_if(words, is_letter);
  return chosen != words.end() && *chosen == answer ? 1 : 0;
}

double NamedClass(std::string_view reply, std::string_view answer,
                  std::span<const std::string> classes) {
  if (reply.find(answer) == reply.npos) return 0;
  // A class whose name is part of the answer's is named by the way.
  const size_t others = std::ranges::count_if(classes, [&](const std::string& name) {
    return reply.find(name) != reply.npos && answer.find(name) == answer.npos;
  });
  return Ratio(1, others + 1);
}

}  // namespace longhaul::bench
