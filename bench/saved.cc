// What a saved text gains, and what saving it costs. Both use a folder of their own in cache.dir.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <set>
#include <system_error>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/measure.h"
#include "engine/common/stopwatch.h"
#include "io/checksum.h"
#include "io/file.h"
#include "io/units.h"
#include "longhaul/engine.h"

namespace longhaul::bench {
namespace {

namespace fs = std::filesystem;

// Settings that save into a new folder, which goes with this.
class Store {
 public:
  explicit Store(const Config& config) : config_(config) {
    config_.cache.persist = true;
    config_.cache.dir = CacheDirFor(config.cache) / fmt::format("bench-{}", getpid());
  }
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  ~Store() {
    std::error_code ignored;
    fs::remove_all(config_.cache.dir, ignored);
  }

  const Config& config() const { return config_; }

 private:
  Config config_;
};

// Takes the model and the store out of the page cache.
void Chill(const Config& config) {
  Reporter reporter({});
  const std::unique_ptr<ModelFiles> model = OpenModel(config, reporter);
  std::set<fs::path> paths = {model->Find("tokenizer.json").value_or("/dev/null")};
  for (const std::string& name : model->TensorNames()) paths.insert(model->Tensor(name)->file);
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(config.cache.dir, absent)) {
    if (entry.is_regular_file()) paths.insert(entry.path());
  }
  for (const fs::path& path : paths) {
    const File file = File::OpenToRead(path);
    fdatasync(file.descriptor());  // Dirty pages would stay.
    posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

struct Outcome {
  double open_s = 0;
  double first_token_s = 0;
  int64_t read_tokens = 0;
  int64_t disk_blocks = 0;
  uint64_t logprobs_hash = 0;
};

Outcome Ask(const Config& config, std::string_view text) {
  const Stopwatch stopwatch;
  Context context = Engine(config).ReadText(text);
  Outcome outcome = {.open_s = stopwatch.seconds()};
  const Answer answer = context.Ask("Who are the main characters?", [&](std::string_view) {
    if (outcome.first_token_s == 0) outcome.first_token_s = stopwatch.seconds();
  });
  outcome.read_tokens = context.tokens() - context.cached_tokens();
  outcome.disk_blocks = answer.stats.disk_reads;
  outcome.logprobs_hash = Checksum(std::as_bytes(std::span(answer.logprobs)));
  return outcome;
}

// The caller has no threads and no GPU context yet.
Outcome AskInNewProcess(const Config& config, std::string_view text) {
  Chill(config);
  std::fflush(stdout);
  std::array<int, 2> ends = {};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw FileError(errno, "start", "a process");
  Outcome outcome;
  if (child == 0) {
    try {
      outcome = Ask(config, text);
      _exit(write(ends[1], &outcome, sizeof outcome) < 0 ? 1 : 0);
    } catch (const Error& error) {
      fmt::print(stderr, "error: {}\n", error.what());
      _exit(1);
    }
  }
  close(ends[1]);
  const bool whole = read(ends[0], &outcome, sizeof outcome) == sizeof outcome;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  if (!whole) throw Error(ErrorCode::kIo, "the process that was measured failed");
  return outcome;
}

}  // namespace

void RunReopening(Session& session, int64_t tokens) {
  constexpr int kLaterRuns = 3;
  const std::string& text = session.RequireText();
  const std::string key = session.Key(fmt::format("reopen {}", tokens));
  if (session.Repeats(key)) return;
  Config own = session.config;
  own.sampling.max_tokens = std::min<int64_t>(own.sampling.max_tokens, 32);
  const Store store(own);
  const std::string_view document{text.data(), BytesOfTokens(own, text, tokens)};
  fmt::print("{:8}{:>12}{:>9}{:>16}{:>8}{:>13}  logprobs\n", "", "tokens read", "open, s",
             "first token, s", "sooner", "disk blocks");
  Outcome first;
  std::vector<double> later_s;
  for (int run = 0; run <= kLaterRuns; ++run) {
    const Outcome outcome = AskInNewProcess(store.config(), document);
    if (run == 0) first = outcome;
    if (run > 0) later_s.push_back(outcome.first_token_s);
    fmt::print("{:8}{:12}{:9.2f}{:16.2f}{:8.1f}{:13}  {:016x}\n", run == 0 ? "first" : "again",
               outcome.read_tokens, outcome.open_s, outcome.first_token_s,
               first.first_token_s / outcome.first_token_s, outcome.disk_blocks,
               outcome.logprobs_hash);
    if (outcome.logprobs_hash != first.logprobs_hash) {
      throw Error(ErrorCode::kNumeric, "a saved text gave another answer");
    }
  }
  fmt::print("the store holds {}\n", FormatBytes(FolderBytes(store.config().cache.dir)));
  const double again_s = Median(later_s).value;
  session.journal.Add("reopen", key,
                      {{"tokens", tokens},
                       {"first_s", first.first_token_s},
                       {"again_s", again_s},
                       {"ratio", first.first_token_s / again_s}});
}

// Each round reads a new piece with two engines, in turns first, and times the whole call. Short
// pieces are the worst case: a token costs least to read, and the files are made most often.
void RunKeeping(Session& session, int rounds) {
  constexpr int64_t kPieceTokens = 2048;
  const std::string& text = session.RequireText();
  const std::string key = session.Key(fmt::format("keep {}", rounds));
  if (session.Repeats(key)) return;
  Config plain = session.config;
  plain.cache.persist = false;
  plain.attention.exact_tokens = kPieceTokens / 2;  // So that there is an index to save.
  const Store store(plain);
  const size_t piece_bytes = BytesOfTokens(plain, text, kPieceTokens * (rounds + 1)) / (rounds + 2);
  std::array engines = {Engine(plain), Engine(store.config())};
  std::vector<double> ratios;
  std::array<double, 2> total_s = {};
  int64_t tokens = 0;
  size_t begin = 0;
  for (int round = 0; round <= rounds; ++round) {
    const size_t end = StartOfCharacter(text, begin + piece_bytes);
    std::array<double, 2> seconds = {};
    int64_t piece_tokens = 0;
    for (const int side : {round % 2, 1 - round % 2}) {
      const Stopwatch stopwatch;
      piece_tokens = engines[side].ReadText(text.substr(begin, end - begin)).tokens();
      seconds[side] = stopwatch.seconds();
    }
    begin = end;
    if (round == 0) continue;  // It loaded the weights.
    ratios.push_back(seconds[0] / seconds[1]);
    for (const int side : {0, 1}) total_s[side] += seconds[side];
    tokens += piece_tokens;
  }
  std::sort(ratios.begin(), ratios.end());
  fmt::print("{} tokens in {} rounds: {:.0f} tokens/s unsaved, {:.0f} saved, which is {:.1f}%\n",
             tokens, rounds, static_cast<double>(tokens) / total_s[0],
             static_cast<double>(tokens) / total_s[1], 100 * total_s[0] / total_s[1]);
  fmt::print("by round: median {:.1f}%, quartiles {:.1f}% and {:.1f}%\n", 100 * ratios[rounds / 2],
             100 * ratios[rounds / 4], 100 * ratios[rounds * 3 / 4]);
  session.journal.Add("keep", key,
                      {{"rounds", rounds}, {"percent_of_unsaved", 100 * ratios[rounds / 2]}});
}

}  // namespace longhaul::bench
