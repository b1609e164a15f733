// Facts in noise or prose, and facts among others like them. The samples of one text each have a
// subject of their own, so a sample's only rivals are those that its task gives it.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "bench/tasks/tasks.h"

namespace longhaul::bench {
namespace {

// clang-format off
constexpr std::array<const char*, kSubjects> kSubjectNames = {
    "parking permit", "library card", "lottery ticket", "gym locker", "bank vault", "radio channel",
    "patent filing", "bus pass", "tax return", "cargo manifest", "hotel booking", "fishing licence",
    "barcode label", "pension fund", "cinema seat", "blood sample", "safety helmet", "postal depot",
    "insurance claim", "museum exhibit", "airline voucher", "laundry tag", "software update", "race bib",
    "warehouse shelf", "satellite uplink", "dental record", "piano warranty", "ferry cabin", "solar panel",
    "vaccine batch", "chess rating", "mortgage deed", "taxi meter", "election ballot", "camping pitch",
    "bicycle frame", "telescope lens", "recipe folder", "elevator inspection", "stadium gate", "printer cartridge",
    "aquarium tank", "pizza order", "subway tunnel", "tennis trophy", "drone battery", "passport stamp"};
// clang-format on

// Of a kind of value, a key and a value.
constexpr std::array kFrames = {"The {0} of {1} is {2}.", "For {1}, the {0} is {2}.",
                                "{1} has the {0} {2}.", "The {0} given to {1} is {2}."};
constexpr std::string_view kNoise =
    "The tide comes in. The tide goes out. The gulls fly over. Another day goes by.\n";
constexpr int64_t kEndless = 1 << 28;

std::string Sentence(size_t frame, std::string_view kind, std::string_view key,
                     std::string_view value) {
  return fmt::format(fmt::runtime(kFrames[frame % kFrames.size()]), kind, key, value);
}

// Each with the blank space after it.
std::vector<std::string> Sentences(std::string_view prose) {
  std::vector<std::string> sentences;
  for (size_t begin = 0, at = 1; at <= prose.size(); ++at) {
    const std::string_view own = prose.substr(begin, at - begin);
    const bool stops = own.ends_with("\n\n") || own.ends_with(". ") || own.ends_with(".\n") ||
                       own.ends_with("。") || (own.size() > 1000 && own.ends_with('\n'));
    if (at < prose.size() && (!stops || prose[at] == ' ' || prose[at] == '\n')) continue;
    sentences.emplace_back(own);
    begin = at;
  }
  if (!sentences.back().ends_with('\n')) sentences.back() += '\n';
  return sentences;
}

class Planter {
 public:
  Planter(Draw& draw, std::string_view after) : draw_(draw), after_(after) {}

  void Add(const Order& order, size_t subject, int64_t bands) {
    const std::string& task = order.task;
    samples.push_back({.task = task, .answer_tokens = 128});
    if (task == "vt") return AddChain(kSubjectNames[subject]);
    if (task == "passkey") return AddPasskey(kSubjectNames[subject]);
    const bool uuid = task == "niah_single_3";
    const std::string kind = fmt::format("{} {}", kSubjectNames[subject], uuid ? "code" : "number");
    const bool several = task.starts_with("niah_multi");
    std::vector<std::string> keys;
    for (int i = 0; i < (several ? 4 : 1); ++i) {
      keys.push_back(task == "niah_multivalue" && i > 0 ? keys[0] : NewKey());
      const std::string value = uuid ? draw_.Uuid() : draw_.Number(7);
      const bool asked = i == 0 || task != "niah_multikey_1";
      if (asked) samples.back().answers.push_back(value);
      Plant(task == "niah_multivalue" ? fmt::format("One {} of {} is {}.", kind, keys[0], value)
                                      : Sentence(subject, kind, keys.back(), value),
            draw_.Share());
    }
    samples.back().question =
        task == "niah_multivalue"   ? fmt::format("What are all the {}s of {}?", kind, keys[0])
        : task == "niah_multiquery" ? fmt::format("What are the {}s of {}, {}, {} and {}?", kind,
                                                  keys[0], keys[1], keys[2], keys[3])
                                    : fmt::format("What is the {} of {}?", kind, keys[0]);
    if (task != "grid") return;
    const auto band = static_cast<double>(order.number % bands);
    facts.back().depth = (band + facts.back().depth) / static_cast<double>(bands);
    samples.back().band = 100 * band / static_cast<double>(bands);
  }

  std::vector<Fact> facts;
  std::vector<Sample> samples;

 private:
  std::string NewKey() {
    for (;;) {
      if (const auto [key, fresh] = keys_.insert(draw_.Name()); fresh) return *key;
    }
  }

  void Plant(std::string text, double depth) {
    facts.push_back({std::move(text.append(after_)), depth, samples.size() - 1});
  }

  void AddPasskey(std::string_view subject) {
    const std::string key = draw_.Number(5);
    Plant(fmt::format("The {0} pass key is {1}. Keep it in mind: {1}.", subject, key),
          draw_.Share());
    samples.back().question = fmt::format("What is the {} pass key?", subject);
    samples.back().answers = {key};
  }

  // A value, and four hops from one variable to the next, in order.
  void AddChain(std::string_view subject) {
    std::array<double, 5> depths = {};
    for (double& depth : depths) depth = draw_.Share();
    std::ranges::sort(depths);
    const std::string value = draw_.Number(5);
    std::string source = value;
    for (const double depth : depths) {
      const std::string name = draw_.From("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 5);
      Plant(fmt::format("The {} variable {} is set to {}.", subject, name, source), depth);
      samples.back().answers.push_back(source = name);
    }
    samples.back().question = fmt::format(
        "Five {} variables end up with the value {}. What are their names?", subject, value);
  }

  Draw& draw_;
  std::string_view after_;
  std::set<std::string> keys_;
};

}  // namespace

Trial MakeNeedleTrial(const Material& material, const Recipe& recipe, int64_t tokens,
                      std::span<const Order> orders, Draw draw) {
  const std::string& task = orders.front().task;
  const bool noise = task == "niah_single_1" || task == "vt" || task == "passkey";
  std::vector<size_t> subjects(kSubjects);
  std::iota(subjects.begin(), subjects.end(), 0);
  draw.Shuffle(subjects);
  Planter planter(draw, noise ? "\n" : " ");
  for (size_t i = 0; i < orders.size(); ++i) planter.Add(orders[i], subjects[i], recipe.bands);

  std::vector<std::string> filler;
  if (!noise) {
    filler = Sentences(material.prose);
    std::rotate(filler.begin(), filler.begin() + draw.Below(filler.size()), filler.end());
  }
  const int64_t most = noise ? kEndless : std::ssize(filler);
  return FitTo(tokens, material.count_tokens, most, "--text", [&](int64_t pieces) {
    if (noise) filler.assign(pieces, std::string(kNoise));
    return Assemble(std::span(filler).first(pieces), planter.facts, planter.samples);
  });
}

Trial MakeLookupTrial(const Material& material, int64_t tokens, std::span<const Order> orders,
                      Draw draw) {
  const std::string& task = orders.front().task;
  const bool names = task == "niah_multikey_2";
  const size_t subject = draw.Below(kSubjects);
  const std::string kind = fmt::format("{} {}", kSubjectNames[subject], names ? "number" : "code");
  std::set<std::string> asked;
  const auto draw_entry = [&] {
    std::string key;
    while (key.empty() || asked.contains(key)) key = names ? draw.Name() : draw.Uuid();
    const std::string value = names ? draw.Number(7) : draw.Uuid();
    return std::array{key, value,
                      task == "kv" ? fmt::format("\"{}\": \"{}\",\n", key, value)
                                   : Sentence(subject, kind, key, value) + "\n"};
  };
  std::vector<Fact> facts;
  std::vector<Sample> samples;
  while (samples.size() < orders.size()) {
    const auto [key, value, line] = draw_entry();
    asked.insert(key);
    facts.push_back({line, draw.Share(), samples.size()});
    samples.push_back({task,
                       task == "kv" ? fmt::format("What value does the key \"{}\" have?", key)
                                    : fmt::format("What is the {} of {}?", kind, key),
                       {value},
                       128});
  }
  std::vector<std::string> filler;
  return FitTo(tokens, material.count_tokens, kEndless, task, [&](int64_t pieces) {
    while (std::ssize(filler) < pieces) filler.push_back(draw_entry()[2]);
    return Assemble(std::span(filler).first(pieces), facts, samples);
  });
}

}  // namespace longhaul::bench
