#include "bench/tasks/draw.h"

#include <fmt/core.h>

#include <array>

namespace longhaul::bench {
namespace {

// clang-format off
constexpr std::array kAdjectives = {
    "amber", "ancient", "angry", "anxious", "awkward", "bashful", "bitter", "bold", "brave", "breezy",
    "bright", "brisk", "bumpy", "busy", "calm", "careful", "cheerful", "chilly", "clever", "cloudy",
    "clumsy", "cosy", "crimson", "crisp", "crooked", "curious", "damp", "daring", "distant", "dizzy",
    "dusty", "eager", "elegant", "faint", "fancy", "fierce", "fluffy", "foggy", "frozen", "fuzzy",
    "gentle", "giant", "gloomy", "golden", "greedy", "grumpy", "hasty", "hollow", "honest", "humble",
    "hungry", "idle", "jolly", "lazy", "lonely", "loyal", "lucky", "mellow", "merry", "misty",
    "modest", "muddy", "narrow", "nimble", "noisy", "orange", "patient", "polite", "proud", "purple",
    "quiet", "rapid", "restless", "round", "rusty", "salty", "shaggy", "shiny", "silent", "silver",
    "sleepy", "smoky", "snowy", "solemn", "spicy", "steady", "sticky", "stormy", "sturdy", "tender",
    "thirsty", "tidy", "tiny", "weary", "witty", "woolly"};
constexpr std::array kNouns = {
    "acorn", "anchor", "anvil", "apricot", "badger", "balloon", "bamboo", "banjo", "barrel", "beetle",
    "biscuit", "blanket", "bucket", "buffalo", "button", "cabbage", "cactus", "camel", "candle", "canoe",
    "carrot", "chimney", "cobra", "comet", "compass", "coyote", "cricket", "crystal", "cushion", "dolphin",
    "donkey", "dragon", "falcon", "feather", "ferret", "flamingo", "fountain", "garlic", "gecko", "giraffe",
    "glacier", "goblin", "hammer", "hamster", "hedgehog", "helmet", "heron", "iguana", "jaguar", "jigsaw",
    "kettle", "koala", "ladder", "lantern", "lemon", "lizard", "lobster", "magnet", "mango", "meadow",
    "mitten", "muffin", "noodle", "octopus", "onion", "ostrich", "otter", "paddle", "panda", "parrot",
    "peanut", "pebble", "pelican", "penguin", "pepper", "pickle", "pirate", "pumpkin", "puzzle", "rabbit",
    "radish", "raven", "rocket", "saddle", "salmon", "sparrow", "spider", "teapot", "tiger", "tomato",
    "trumpet", "tulip", "turtle", "walnut", "walrus", "zebra"};
// clang-format on

}  // namespace

Draw::Draw(std::string_view seed) {
  const std::vector<unsigned char> bytes(seed.begin(), seed.end());
  std::seed_seq sequence(bytes.begin(), bytes.end());
  random_.seed(sequence);
}

std::string Draw::From(std::string_view alphabet, int length) {
  std::string text;
  while (std::ssize(text) < length) text += alphabet[Below(alphabet.size())];
  return text;
}

std::string Draw::Number(int digits) {
  const std::string first = From("123456789", 1);
  return first + From("0123456789", digits - 1);
}

std::string Draw::Uuid() {
  std::string uuid = From("0123456789abcdef", 36);
  uuid[8] = uuid[13] = uuid[18] = uuid[23] = '-';
  uuid[14] = '4';
  uuid[19] = "89ab"[Below(4)];
  return uuid;
}

std::string Draw::Name() {
  const char* adjective = kAdjectives[Below(kAdjectives.size())];
  return fmt::format("{}-{}", adjective, kNouns[Below(kNouns.size())]);
}

}  // namespace longhaul::bench
