// Facts to plant in a text, and the questions that ask for them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul::bench {

struct Needle {
  std::string fact;
  std::string question;
  std::string value;  // An answer is right if it holds this.
};

inline constexpr int kMostNeedles = 32;

// Each is worded unlike the others. Half are 7-digit numbers and half are 14-character codes. The
// seed picks the values and the order.
std::vector<Needle> MakeNeedles(int count, uint32_t seed);

struct Haystack {
  std::string text;
  std::vector<size_t> offsets;  // Of each fact.
};

// Spreads the facts evenly through `prose`, each as a paragraph of its own.
Haystack Plant(std::string_view prose, std::span<const Needle> needles);

// About `bytes` of whole lines, with the byte at `offset` a share `depth` of the way through.
std::string_view Excerpt(std::string_view text, size_t offset, size_t bytes, double depth);

}  // namespace longhaul::bench
