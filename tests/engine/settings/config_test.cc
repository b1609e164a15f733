#include "longhaul/config.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "engine/settings/table.h"
#include "engine/settings/validate.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/scoped_variable.h"

namespace longhaul {
namespace {

using ::testing::ElementsAre;
using testing::Fails;
using testing::TempDir;
using Unit = Capacity::Unit;
using Pairs = std::vector<std::pair<std::string, std::string>>;

constexpr ErrorCode kBad = ErrorCode::kBadInput;

Config With(std::string_view key, std::string_view value) {
  Config config;
  config.Set(key, value);
  return config;
}

Config FromText(std::string_view toml) {
  const TempDir dir;
  return Config::FromFile(dir.Write("my.toml", toml));
}

std::string ToToml(Config config) {
  std::string toml;
  for (const Setting& setting : SettingsOf(config)) {
    toml += fmt::format("{} = {}\n", setting.key, setting.field.show());
  }
  return toml;
}

TEST(ConfigFile, ReadsEverySectionAndType) {
  const testing::ScopedVariable home("HOME", "/home/reader");
  const Config config = FromText(R"(
[model]
path = "HuggingFaceTB/SmolLM2-360M-Instruct"
device = "auto"          # a comment
weights = "auto"
threads = 0

[attention]
exact_tokens = "auto"
block_tokens = 32
sink_tokens = 64
window_tokens = 1024
top_k = 16
tail_tokens = 128
reread_tokens = 768
read = "window"
copy_heads = 0.25
carry = 0.7

[cache]
device = "auto"
host = "auto"
disk = "auto"
dir = "~/.cache/longhaul"
io = "auto"
kv = "auto"

[speculation]
mode = "auto"
drafts = []

[sampling]
temperature = 0.0
max_tokens = 512
)");
  Config expected;
  expected.model.path = "HuggingFaceTB/SmolLM2-360M-Instruct";
  expected.cache.dir = "/home/reader/.cache/longhaul";
  expected.sampling = {.temperature = 0, .max_tokens = 512};
  EXPECT_EQ(ToToml(config), ToToml(expected));
}

TEST(ConfigFile, EachKeyReachesItsOwnMember) {
  const Config expected = {
      .model = {"a/b", "cpu", "auto", 3, "avx2"},
      .attention = {AttentionSettings::kAll, 64, 1, 200, 4, 5, 6, "window", 0.5, 0.125, "all",
                    "always"},
      .cache = {{Unit::kPercent, 80}, {Unit::kBlocks, 40}, {Unit::kBytes, 0}, "/kv", "threads"},
      .speculation = {"draft", {"c/d", "/e"}, 10},
      .sampling = {2, 7, 0.9, 8, 0.05, 1.1, -0.5, 0.25, 9, {"\n", "é"}, true},
      .batch = {11},
      .search = {"f/g", "off"}};
  const Config config = FromText(R"(
model = {path = "a/b", device = "cpu", threads = 3, isa = "avx2"}
cache = {device = "80%", host = "40 blocks", disk = 0, dir = "/kv", io = "threads"}
speculation = {mode = "draft", drafts = ["c/d", "/e"], depth = 10}
batch.size = 11
search = {embedder = "f/g", reranker = "off"}
[attention]
exact_tokens = "all"
block_tokens = 64
sink_tokens = 1
window_tokens = 200
top_k = 4
tail_tokens = 5
reread_tokens = 6
copy_heads = 0.5
carry = 0.125
far_heads = "all"
retrieve = "always"
[sampling]
temperature = 2
max_tokens = 7
top_p = 0.9
top_k = 8
min_p = 0.05
repetition_penalty = 1.1
presence_penalty = -0.5
frequency_penalty = 0.25
seed = 9
stop = ["\n", "é"]
ignore_eos = true
)");
  EXPECT_EQ(ToToml(config), ToToml(expected));
  EXPECT_EQ(ToToml(FromText(ToToml(config))), ToToml(expected));
}

TEST(ConfigFile, AcceptsABomCrlfAndNothingAtAll) {
  EXPECT_EQ(FromText("\xEF\xBB\xBF[attention]\r\n# note\r\ntop_k = 5\r\n").attention.top_k, 5);
  for (const char* empty : {"", "\xEF\xBB\xBF", "[cache]"}) {
    EXPECT_EQ(ToToml(FromText(empty)), ToToml({}));
  }
}

TEST(ConfigFile, AFaultNamesTheFileTheLineAndTheRemedy) {
  for (const auto& fault : Pairs{
           {"[attention]\r\n\r\ntopk = 1",
            R"(:3: unknown setting "attention.topk"; the nearest is attention.top_k)"},
           {"[sampling]\nzz = 1\naa = 1", R"(:2: unknown setting "sampling.zz")"},
           {"\nthreads = 2", R"(:2: unknown setting "threads"; the nearest is model.threads)"},
           {"\n[atention]", R"(:2: unknown section "atention"; the nearest is [attention])"},
           {"[cache]\nio = 'mmap'",
            R"(:2: cache.io must be "auto", "uring" or "threads", not "mmap")"},
           {"[model]\nthreads = '2'",
            R"(:2: model.threads must be a whole number from 0 to 1024, not "2")"},
           {"[model]\npath = 5",
            ":2: model.path must be a folder, a GGUF file or a Hugging Face id, not 5"},
           {"[cache.host]\nsize = 1", ":1: cache.host must be"},
           {"[sampling]\nstop = ['a', 1]", ":2: sampling.stop must be a list"},
           {"[attention]\nwindow_tokens = 16", ":2: attention.window_tokens (16) must be at least"},
           {"[cache]\nhost = 1GiB", ":2: not valid TOML"},
           {"[model]\nthreads = 1\nthreads = 2", ":3: not valid TOML"},
           {"\nmodel.threads = 99999999999999999999", ":2: not valid TOML"},
           {"\n" + std::string(10'000, 'a'), ":2: the line is longer"},
       }) {
    EXPECT_THAT([&] { FromText(fault.first); }, Fails(kBad, "my.toml" + fault.second));
  }
}

TEST(ConfigFile, BrokenSyntaxIsAnError) {
  for (const char* text : {"[", "[]", "[[[", "[=]", "[.]", "[\n]", "[#", "a = [}", "a = {,", "a.",
                           "a = 1979-05-27T", "a = \"\\", "\xFF\xFE[", "a = '\xC3'", "é = 1"}) {
    EXPECT_THAT([&] { FromText(text); }, Fails(kBad, "my.toml:", "not valid TOML")) << text;
  }
}

TEST(ConfigFile, AMissingFileIsNamed) {
  EXPECT_THAT([] { Config::FromFile("no/such.toml"); }, Fails(kBad, "no/such.toml"));
}

TEST(ConfigFile, RelativePathsStartFromTheFilesFolder) {
  const TempDir dir;
  dir.Write("models/tiny/config.json", "{}");
  const auto load = [&](const std::string& toml) {
    return Config::FromFile(dir.Write("my.toml", toml));
  };
  EXPECT_EQ(load("cache.dir = 'kv'").cache.dir, dir / "kv");
  EXPECT_EQ(load("model.path = 'models/tiny'").model.path, dir / "models/tiny");
  EXPECT_EQ(load("model.path = '../absent'").model.path, dir / "../absent");
  EXPECT_EQ(load("model.path = '/abs'").model.path, "/abs");
  EXPECT_EQ(load("model.path = 'owner/name'").model.path, "owner/name");
}

TEST(ConfigSet, StringsNeedNoQuotes) {
  for (const char* path :
       {"a/b", "123", "1.50", "true", "2024-01-01", "[x]", "a # b", "x\ny = 1"}) {
    EXPECT_EQ(With("model.path", path).model.path, path);
  }
  EXPECT_EQ(With("model.path", "\"a b\"").model.path, "a b");
  EXPECT_THAT(With("sampling.stop", "The end").sampling.stop, ElementsAre("The end"));
  EXPECT_THAT(With("sampling.stop", "10").sampling.stop, ElementsAre("10"));
  EXPECT_THAT(With("sampling.stop", R"("[INST]")").sampling.stop, ElementsAre("[INST]"));
  EXPECT_THAT(With("sampling.stop", R"(["\n", 'b'])").sampling.stop, ElementsAre("\n", "b"));
}

TEST(ConfigSet, AListThatLostItsQuotesIsNotOneString) {
  EXPECT_THAT([] { With("sampling.stop", "[a,b]"); }, Fails(kBad, "[a,b]", "in a shell"));
}

TEST(ConfigSet, ReadsNumbersAsPeopleWriteThem) {
  EXPECT_EQ(With("sampling.temperature", ".5").sampling.temperature, 0.5);
  EXPECT_EQ(With("sampling.max_tokens", "010").sampling.max_tokens, 10);
  EXPECT_EQ(With("sampling.max_tokens", "1_000").sampling.max_tokens, 1000);
  EXPECT_EQ(With("sampling.seed", "18446744073709551615").sampling.seed, UINT64_MAX);
  EXPECT_EQ(With("attention.exact_tokens", "0").attention.exact_tokens, 0);
}

TEST(ConfigSet, ReadsCapacities) {
  const auto disk = [](const char* text) { return With("cache.disk", text).cache.disk; };
  for (const auto& size : std::vector<std::pair<const char*, int64_t>>{{"0", 0},
                                                                       {"0GiB", 0},
                                                                       {"0%", 0},
                                                                       {"0 blocks", 0},
                                                                       {"512B", 512},
                                                                       {"2KiB", 2048},
                                                                       {"3 MiB", 3 << 20},
                                                                       {"1.5GiB", 3 << 29},
                                                                       {"2TiB", int64_t{2} << 40},
                                                                       {"2kB", 2000},
                                                                       {"4.1MB", 4'100'000},
                                                                       {"6gb", 6'000'000'000}}) {
    EXPECT_EQ(disk(size.first), (Capacity{Unit::kBytes, size.second})) << size.first;
  }
  EXPECT_EQ(disk("auto"), Capacity{});
  EXPECT_EQ(disk("80%"), (Capacity{Unit::kPercent, 80}));
  EXPECT_EQ(disk("40 blocks"), (Capacity{Unit::kBlocks, 40}));
  EXPECT_EQ(disk("1 block"), (Capacity{Unit::kBlocks, 1}));
}

TEST(ConfigSet, RefusesBadValuesAndKeepsTheOldOnes) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> bad = {
      {"cache.host",
       {"0", "0GiB", "8", "-1GiB", "GiB", "1G", "1.2.3MB", "101%", "0.5%", "1.5 blocks", "0.0001KB",
        "nanGiB", "1e3MB", "9999999999TiB", "2000TiB", "1099511627777 blocks", ""}},
      {"model.threads", {"-1", "1025", "2.0", "two", "", "true", "1\nx = 2"}},
      {"model.isa", {"sse", "AVX2"}},
      {"model.path", {R"("a\u0000b")"}},
      {"attention.exact_tokens", {"-1", "-2", "some", "9223372036854775807", "1099511627777"}},
      {"attention.block_tokens", {"0", "48", "256"}},
      {"attention.tail_tokens", {"0"}},
      {"attention.top_k", {"-1", "1099511627777", "99999999999999999999"}},
      {"attention.carry", {"1", "-0.1", "nan"}},
      {"attention.copy_heads", {"1.01", "inf"}},
      {"sampling.temperature", {"-1", "nan", "inf", "1e999", "hot"}},
      {"sampling.top_p", {"0", "1.5"}},
      {"sampling.repetition_penalty", {"0"}},
      {"sampling.seed", {"-1", "1.0", "18446744073709551616", "true"}},
      {"sampling.stop", {"", "['']", "\xC3"}},
      {"sampling.ignore_eos", {"1", "yes"}}};
  Config config;
  for (const auto& setting : bad) {
    for (const std::string& value : setting.second) {
      EXPECT_THAT([&] { config.Set(setting.first, value); },
                  Fails(kBad, setting.first + " must be"))
          << value;
    }
  }
  EXPECT_EQ(ToToml(config), ToToml({}));
}

TEST(ConfigSet, SuggestsTheKeyThatWasMeant) {
  for (const auto& pair : Pairs{{"cache.hots", "cache.host"},
                                {"cahce.host", "cache.host"},
                                {"attention.window", "attention.window_tokens"},
                                {"sampling.temp", "sampling.temperature"},
                                {"sampling.topk", "sampling.top_k"},
                                {"sampling.max-tokens", "sampling.max_tokens"},
                                {"model.max_tokens", "sampling.max_tokens"},
                                {"seed", "sampling.seed"}}) {
    EXPECT_THAT([&] { With(pair.first, "1"); }, Fails(kBad, "the nearest is " + pair.second));
  }
}

TEST(ConfigValidate, JudgesSettingsTogetherWhateverTheirOrder) {
  Config config = With("attention.window_tokens", "16");
  EXPECT_THAT([&] { config.Validate(); }, Fails(kBad, "window_tokens (16)", "block_tokens (32)"));
  config.Set("attention.block_tokens", "16");
  EXPECT_NO_THROW(config.Validate());
}

TEST(ConfigValidate, HoldsForStructsFilledInCode) {
  const auto refused = [](const Config& config, const char* key) {
    EXPECT_THAT([&] { config.Validate(); }, Fails(kBad, key));
  };
  refused({.model = {.device = "cuda:N"}}, "model.device");
  for (const char* device :
       {"cuda:-1", "cuda:", "cuda:0,", "cuda:0,0", "cuda:0 1", "cuda:0,99999999999"})
    refused({.model = {.device = device}}, "model.device");
  refused({.attention = {.exact_tokens = -2}}, "attention.exact_tokens");
  refused({.attention = {.carry = std::nan("")}}, "attention.carry");
  refused({.cache = {.host = {Unit::kBlocks, 0}}}, "cache.host");
  refused({.cache = {.disk = {Unit::kBytes, INT64_MIN}}}, "cache.disk");
  EXPECT_THAT([] { ValidateSampling({.max_tokens = -1}); }, Fails(kBad, "sampling.max_tokens"));
  EXPECT_NO_THROW(ValidateSampling({.max_tokens = 0}));
}

TEST(SettingsPage, HasExactlyTheRowsOfTheTable) {
  Config defaults;
  std::string expected;
  for (const Setting& setting : SettingsOf(defaults)) {
    expected += fmt::format("| `{}` | `{}` | {} | {} |\n", setting.key, setting.field.show(),
                            setting.field.accepts, setting.help);
  }
  std::istringstream page(testing::Slurp("docs/settings.md"));
  std::string rows;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("| `") && line.find('.') < line.find('`', 3) &&
        std::count(line.begin(), line.end(), '|') == 5) {
      rows += line + "\n";
    }
  }
  EXPECT_TRUE(rows == expected) << "docs/settings.md should have these rows:\n" << expected;
}

}  // namespace
}  // namespace longhaul
