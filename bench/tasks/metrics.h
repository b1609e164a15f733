// Scores from 0 to 1, each by the rule of the benchmark that it is for. The texts are UTF-8.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace longhaul::bench {

// RULER's: the share of the answers that the reply holds, in any case. With `any`, one is enough.
double ShareHeld(std::string_view reply, std::span<const std::string> answers, bool any);

// Whether the reply has every word of the answer, in any case and order, articles and possessives
// aside. A Chinese character counts as a word.
double HasEveryWord(std::string_view reply, std::string_view answer);

// Over words, without case, punctuation or articles, as in SQuAD.
double WordF1(std::string_view reply, std::string_view answer);
// Over characters, without case, punctuation or spaces. It is for Chinese.
double CharacterF1(std::string_view reply, std::string_view answer);

// LongBench's ROUGE-L, that of the `rouge` package: sentences end at full stops, case and
// punctuation count, and each distinct word counts once.
double RougeL(std::string_view reply, std::string_view answer);
// The same over characters.
double CharacterRougeL(std::string_view reply, std::string_view answer);
// InfiniteBench's, the ROUGE-Lsum of `rouge_score`: sentences are lines of letters and digits.
double RougeLsum(std::string_view reply, std::string_view answer);

// Twice the longest common subsequence of characters over both lengths, in whole percent, for the
// reply's first line that is neither a comment nor a fence.
double CodeSimilarity(std::string_view reply, std::string_view answer);

// The share of the reply's numbers that are the answer's first.
double NumberShare(std::string_view reply, std::string_view answer);
// Whether the reply's first number, or its last, is the answer.
double FirstNumber(std::string_view reply, std::string_view answer);
double LastNumber(std::string_view reply, std::string_view answer);
// The share of the answer's numbers that the reply starts with.
double NumbersInOrder(std::string_view reply, std::string_view answer);

// Whether the answer is one of the reply's words, in any case.
double HasWord(std::string_view reply, std::string_view answer);
// Whether the letter that the reply chooses, of A to D, is the answer.
double ChosenLetter(std::string_view reply, std::string_view answer);
// One over the number of classes that the reply names, if the answer is among them.
double NamedClass(std::string_view reply, std::string_view answer,
                  std::span<const std::string> classes);

}  // namespace longhaul::bench
