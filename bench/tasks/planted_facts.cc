#include "bench/tasks/planted_facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

namespace longhaul::bench {
namespace {

struct Wording {
  const char* fact;
  const char* question;
};

// Numbers and codes alternate.
constexpr std::array<Wording, kMostNeedles> kWordings = {{
    {"The combination of the lighthouse safe is {}.",
     "What is the combination of the lighthouse safe?"},
    {"To open the greenhouse door, type the password {}.",
     "Which password opens the greenhouse door?"},
    {"A ferry ticket numbered {} won the spring raffle.",
     "What was the number of the ferry ticket that won the spring raffle?"},
    {"The observatory telescope carries the serial code {}.",
     "What serial code does the observatory telescope carry?"},
    {"Last autumn the beekeepers counted exactly {} bees.",
     "How many bees did the beekeepers count last autumn?"},
    {"Our submarine answers only to the call sign {}.",
     "What call sign does the submarine answer to?"},
    {"You can reach the plumber by dialling {}.", "What number do you dial to reach the plumber?"},
    {"Stamped under the violin was the maker's mark {}.",
     "What maker's mark was stamped under the violin?"},
    {"The bakery paid its flour bill from account {}.",
     "From which account did the bakery pay its flour bill?"},
    {"Guests of the ski lodge join the wireless network with the key {}.",
     "What is the key for the ski lodge's wireless network?"},
    {"When the tractor was sold, its odometer showed {}.",
     "What did the tractor's odometer show when it was sold?"},
    {"The parcel of saffron travels under tracking label {}.",
     "What is the tracking label of the parcel of saffron?"},
    {"Patent {} covers the folding bicycle.", "Which patent covers the folding bicycle?"},
    {"For a discount at the aquarium, quote the voucher {}.",
     "Which voucher gives a discount at the aquarium?"},
    {"The census put the population of the volcanic island at {}.",
     "What is the population of the volcanic island?"},
    {"The museum catalogues its meteorite as item {}.",
     "As which item does the museum catalogue its meteorite?"},
    {"The pinball champion finished with a score of {} points.",
     "What score did the pinball champion finish with?"},
    {"The robot shuts down when it hears the phrase {}.", "What phrase makes the robot shut down?"},
    {"Insurance policy {} protects the hot-air balloon.",
     "Which insurance policy protects the hot-air balloon?"},
    {"The dentist's booking reference turned out to be {}.",
     "What was the dentist's booking reference?"},
    {"The giant mosaic is made of {} glass tiles.",
     "How many glass tiles make up the giant mosaic?"},
    {"Engineers named the new satellite {} before its launch.",
     "What did the engineers name the new satellite?"},
    {"The zookeeper wears a badge with the number {} on it.",
     "What number is on the zookeeper's badge?"},
    {"The chess software is unlocked by the licence {}.",
     "Which licence unlocks the chess software?"},
    {"At auction, the jade teapot fetched {} dollars.",
     "How many dollars did the jade teapot fetch at auction?"},
    {"Every jar of the recalled mustard belongs to batch {}.",
     "Which batch does the recalled mustard belong to?"},
    {"The penguin's microchip reads {} when it is scanned.",
     "What does the penguin's microchip read?"},
    {"Divers found the inscription {} on the sunken anchor.",
     "What inscription did the divers find on the sunken anchor?"},
    {"The canal lock is operated under permit {}.",
     "Under which permit is the canal lock operated?"},
    {"The printer jammed and displayed the error {}.",
     "Which error did the printer display when it jammed?"},
    {"By midnight the turnstile at the stadium had clicked {} times.",
     "How many times had the stadium turnstile clicked by midnight?"},
    {"The cactus seeds are stored in the freezer marked {}.",
     "How is the freezer that stores the cactus seeds marked?"},
}};

std::string RandomString(std::mt19937& random, std::string_view alphabet, int length) {
  std::string text;
  while (std::ssize(text) < length) text += alphabet[random() % alphabet.size()];
  return text;
}

size_t LineStart(std::string_view text, size_t at) {
  return at == 0 ? 0 : text.rfind('\n', at - 1) + 1;
}

}  // namespace

std::vector<Needle> MakeNeedles(int count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Needle> needles;
  for (int i = 0; i < count; ++i) {
    std::string value;
    if (i % 2 == 0) {
      value = std::to_string(1'000'000 + random() % 9'000'000);
    } else {
      for (int part = 0; part < 3; ++part) {
        value +=
            (part > 0 ? "-" : "") + RandomString(random, "ABCDEFGHJKLMNPQRSTUVWXYZ23456789", 4);
      }
    }
    const Wording& wording = kWordings.at(i);
    // Inserted at random: std::shuffle differs between standard libraries.
    needles.insert(needles.begin() + random() % (i + 1),
                   {fmt::format(fmt::runtime(wording.fact), value), wording.question, value});
  }
  return needles;
}

Haystack Plant(std::string_view prose, std::span<const Needle> needles) {
  Haystack haystack;
  size_t copied = 0;
  for (size_t i = 0; i < needles.size(); ++i) {
    const size_t paragraph = prose.find("\n\n", prose.size() * (2 * i + 1) / (2 * needles.size()));
    const size_t at = std::clamp(paragraph, copied, prose.size());
    haystack.text.append(prose.substr(copied, at - copied)).append("\n\n");
    haystack.offsets.push_back(haystack.text.size());
    haystack.text += needles[i].fact;
    copied = at;
  }
  haystack.text += prose.substr(copied);
  return haystack;
}

std::string_view Excerpt(std::string_view text, size_t offset, size_t bytes, double depth) {
  const size_t before = std::min(offset, static_cast<size_t>(depth * static_cast<double>(bytes)));
  const size_t begin =
      LineStart(text, std::min(offset - before, text.size() - std::min(bytes, text.size())));
  const size_t end = text.find('\n', std::max(offset, std::min(text.size(), begin + bytes)));
  return text.substr(begin, end - begin);
}

}  // namespace longhaul::bench
