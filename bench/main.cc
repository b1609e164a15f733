#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/methods.h"
#include "bench/results/provenance.h"
#include "bench/results/report.h"
#include "bench/tasks/planted_facts.h"
#include "engine/cli/configuration.h"
#include "engine/cli/console.h"
#include "engine/cli/outcome.h"
#include "engine/model/sampling_defaults.h"
#include "longhaul/engine.h"

namespace longhaul::bench {
namespace {

// The flags that every benchmark has, and the one that was chosen.
class Benchmarks {
 public:
  explicit Benchmarks(CLI::App& app) : app_(app) {}

  CLI::App& Add(const char* name, const char* description, std::function<void(Session&)> run) {
    CLI::App& command = *app_.add_subcommand(name, description);
    command.add_option("-m,--model", model_, "A folder, a GGUF file or a Hugging Face id");
    command.add_option("--config", config_file_, cli::kConfigHelp);
    command.add_option("--set", settings_, "section.key=value")->allow_extra_args(false);
    command.add_option("--text", text_files_, "Prose, such as a novel; several are joined")
        ->allow_extra_args(false);
    command.add_option("--results", results_, "A JSON Lines file to add to, and to resume from");
    command.add_option("--label", label_, "The run's name in a report");
    command.callback([this, run = std::move(run)] { Run(run); });
    return command;
  }

 private:
  Config MakeConfig() const {
    Config config = config_file_.empty() ? Config{} : cli::ReadConfig(config_file_);
    config.cache.persist = false;  // Or a second run would measure nothing.
    config.sampling.stop_loops = false;
    for (const std::string& setting : settings_) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) {
        throw Error(ErrorCode::kBadInput,
                    fmt::format("--set {}: expected section.key=value", setting));
      }
      config.Set(setting.substr(0, equals), setting.substr(equals + 1));
    }
    if (!model_.empty()) config.model.path = model_;
    config.Validate();
    // Scores are of greedy answers, whatever the model's own settings.
    config.sampling = Resolve(config.sampling, Greedy());
    return config;
  }

  void Run(const std::function<void(Session&)>& run) {
    const Config config = MakeConfig();
    const Monitor monitor = console_.MakeMonitor();
    std::string text;
    for (const std::string& path : text_files_) {
      text += (text.empty() ? "" : "\n\n") + ReadTextFile(path, monitor);
    }
    Session session = {config, monitor, std::move(text), {results_, DescribeRun(config, label_)}};
    run(session);
  }

  CLI::App& app_;
  cli::Console console_;
  std::string model_;
  std::string config_file_;
  std::vector<std::string> settings_;
  std::vector<std::string> text_files_;
  std::string results_;
  std::string label_;
};

// A count of tokens, or a list of them.
template <typename Counts>
void AddTokens(CLI::App& command, const char* flag, Counts& counts, const char* description,
               int64_t least = 1) {
  command.add_option(flag, counts, description)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(
          CLI::AsNumberWithUnit(std::map<std::string, int64_t>{{"k", 1 << 10}, {"m", 1 << 20}})
              .description(""))
      ->check(CLI::Range(least, int64_t{1} << 30).description(""));
}

template <typename Count>
void AddCount(CLI::App& command, const char* flag, Count& count, const char* description,
              int most = 100'000) {
  command.add_option(flag, count, description)->check(CLI::Range(1, most).description(""));
}

struct CommandLine {
  QaOptions qa;
  CompleteOptions complete;
  SearchOptions search;
  RecallOptions recall;
  FactsOptions facts;
  EvalOptions eval;
  PerplexityOptions perplexity;
  QualityOptions quality;
  SpeedOptions speed;
  std::string shape;
  PeerOptions peer;
  ServeOptions serve;
  ClientOptions clients;
  SpeculationOptions speculation;
  int64_t batch_tokens = 2048;
  int64_t reopen_tokens = 131072;
  int keep_rounds = 21;
  AgentOptions agent;
  int grammar_rounds = 7;
  int quick_rounds = 7;
  std::string stories;
  ListOptions lists;
  std::vector<std::string> results;
  std::string folder = "report";
};

void AddMethods(CLI::App& command, MethodOptions& options) {
  command.add_option("--methods", options.names, "By default, all that the text allows")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(MethodNames()));
  AddCount(command, "--characters", options.characters, "Of passages, for bm25 and reranked");
}

void AddQuestions(Benchmarks& all, CommandLine& o) {
  CLI::App& qa = all.Add("qa", "Questions that people wrote, beside searches on the same model",
                         [&](Session& session) { RunQa(session, o.qa); });
  qa.add_option("questions", o.qa.file, "JSON Lines with question, answers and evidence_lines")
      ->required();
  AddCount(qa, "--limit", o.qa.limit, "Only the first questions");
  AddMethods(qa, o.qa.methods);
  qa.add_flag("--sources-only", o.qa.methods.sources_only, "Only search, and answer nothing");

  CLI::App& complete = all.Add("complete", "Names from far code, beside the same searches",
                               [&](Session& session) { RunComplete(session, o.complete); });
  complete.add_option("files", o.complete.files, "Source files that use the code of --text")
      ->required();
  AddCount(complete, "--count", o.complete.count, "How many names, spread over the files");
  AddMethods(complete, o.complete.methods);

  CLI::App& search = all.Add("search", "The time to index a text, and to search it",
                             [&](Session& session) { RunSearch(session, o.search); });
  AddCount(search, "--questions", o.search.questions, "How many", kMostNeedles);
  AddTokens(search, "--read", o.search.read_tokens, "Tokens to read, for the speed of a read");
}

void AddScores(Benchmarks& all, CommandLine& o) {
  CLI::App& recall = all.Add("recall", "Tasks modelled on RULER's, and a grid of needles",
                             [&](Session& session) { RunRecall(session, o.recall); });
  Recipe& recipe = o.recall.recipe;
  recall.add_option("--tasks", recipe.tasks, "By default, all but grid")
      ->delimiter(',')
      ->check(CLI::IsMember(TaskNames()));
  AddTokens(recall, "--lengths", o.recall.lengths, "Such as 4K,32K", 512);
  AddCount(recall, "--samples", recipe.samples,
           "Of each task at each length, or each cell of grid");
  AddTokens(recall, "--spacing", recipe.spacing_tokens, "A text has a sample for so many tokens");
  AddCount(recall, "--depths", recipe.bands, "The rows of grid", 100);
  recall.add_option("--qa", o.recall.qa_files, "A file in the format of SQuAD or HotpotQA");
  recall.add_option("--seed", recipe.seed);

  CLI::App& facts = all.Add("facts", "Planted facts, beside exact attention on excerpts",
                            [&](Session& session) { RunFacts(session, o.facts); });
  AddTokens(facts, "--tokens", o.facts.tokens, "The length of the text; 0 is all of it", 0);
  AddTokens(facts, "--excerpt", o.facts.excerpt_tokens, "The length of an excerpt");
  AddCount(facts, "--facts", o.facts.facts, "How many", kMostNeedles);
  facts.add_option("--seed", o.facts.seed);
  facts.add_option("--save-text", o.facts.save_as, "A file for the text with its facts");

  CLI::App& eval = all.Add("eval", "LongBench and InfiniteBench files",
                           [&](Session& session) { RunEval(session, o.eval); });
  eval.add_option("files", o.eval.files, "JSON Lines, or one JSON array")->required();
  eval.add_option("--task", o.eval.task, "InfiniteBench's name for it, if not the file's");
  AddCount(eval, "--limit", o.eval.limit, "Only the first records of each file");

  CLI::App& perplexity = all.Add("perplexity", "Perplexity by position",
                                 [&](Session& session) { RunPerplexity(session, o.perplexity); });
  AddTokens(perplexity, "--tokens", o.perplexity.tokens, "The last position");
  AddCount(perplexity, "--positions", o.perplexity.positions, "How many");
  AddTokens(perplexity, "--piece", o.perplexity.piece_tokens, "Tokens scored at each", 2);

  CLI::App& quality = all.Add("quality", "The KL divergence of variants from the model",
                              [&](Session& session) { RunQuality(session, o.quality); });
  quality.add_option("variants", o.quality.variants, "Other models, or section.key=value");
  AddTokens(quality, "--tokens", o.quality.piece_tokens, "The length of a piece", 4);
  AddCount(quality, "--pieces", o.quality.pieces, "How many", 1000);
}

void AddSpeeds(Benchmarks& all, CommandLine& o) {
  CLI::App& speed =
      all.Add("speed", "Reading and decoding, beside the hardware's limits", [&](Session& session) {
        if (!o.shape.empty()) o.speed.random = o.shape == "tiny" ? kTinyShape : RandomShape{};
        RunSpeed(session, o.speed);
      });
  AddTokens(speed, "--depths", o.speed.depths, "Such as 32K,128K");
  speed
      .add_option("--caches", o.speed.caches,
                  "Values of cache.host, or of cache.device when model.device names a GPU")
      ->delimiter(',');
  AddCount(speed, "--rounds", o.speed.rounds, "How many");
  AddCount(speed, "--streams", o.speed.streams, "Sequences that also decode together");
  AddTokens(speed, "--prompt", o.speed.prompt_tokens, "Tokens to read in a round");
  AddTokens(speed, "--decode", o.speed.decode_tokens, "Tokens to decode in a round");
  speed
      .add_option("--random", o.shape,
                  "Random weights and tokens of this shape, in place of -m and --text")
      ->check(CLI::IsMember({"llama-3.1-8b", "tiny"}))
      ->excludes("--model", "--text");

  CLI::App& peer = all.Add("peer", "Reading and decoding, beside llama.cpp",
                           [&](Session& session) { RunPeer(session, o.peer); });
  peer.add_option("--llama-bench", o.peer.program, "The peer's program")->required();
  peer.add_option("--peer-model", o.peer.file, "Its GGUF file, if not that of -m");
  peer.add_option("--flash", o.peer.flash, "Its flash-attention settings; the better counts");
  AddTokens(peer, "--depth", o.peer.depth_tokens, "Tokens before the measurement", 0);
  AddCount(peer, "--rounds", o.peer.rounds, "How many");

  CLI::App& serve =
      all.Add("serve", "Streams from the server, beside a batch and llama.cpp's server",
              [&](Session& session) { RunServing(session, o.serve); });
  serve.add_option("--llama-server", o.serve.program, "The peer's program");
  serve.add_option("--peer-model", o.serve.file, "Its GGUF file, if not that of -m");
  serve.add_option("--flash", o.serve.flash, "Its flash-attention setting");
  AddTokens(serve, "--prompt", o.serve.prompt_tokens, "Tokens in a prompt", 8);
  AddTokens(serve, "--decode", o.serve.decode_tokens, "Tokens in an answer");
  AddCount(serve, "--rounds", o.serve.rounds, "How many");

  CLI::App& share = all.Add("share", "A first token, beside a client that fills the batch",
                            [&](Session& session) { RunSharing(session, o.clients); });
  AddCount(share, "--rounds", o.clients.rounds, "How many");

  CLI::App& prompts = all.Add("prompts", "The server's CPU time, as saved prompts pile up",
                              [&](Session& session) { RunSavedPrompts(session, o.clients); });
  AddCount(prompts, "--prompts", o.clients.prompts, "How many to save first", 1'000'000);
  AddCount(prompts, "--rounds", o.clients.rounds, "How many");

  CLI::App& speculation =
      all.Add("speculation", "Decoding with drafts, beside plain decoding",
              [&](Session& session) { RunSpeculation(session, o.speculation); });
  speculation
      .add_option("task", o.speculation.task,
                  "copy (quote and edit passages of --text), questions, or stories (sampled)")
      ->check(CLI::IsMember({"copy", "questions", "stories"}));
  AddTokens(speculation, "--tokens", o.speculation.tokens, "The length of the text");
  AddCount(speculation, "--questions", o.speculation.questions, "How many", 12);

  CLI::App& batch = all.Add("batch", "Questions on one text together, beside one at a time",
                            [&](Session& session) { RunBatching(session, o.batch_tokens); });
  AddTokens(batch, "--tokens", o.batch_tokens, "The length of the text");

  CLI::App& reopen = all.Add("reopen", "The first token on a saved text, beside its first read",
                             [&](Session& session) { RunReopening(session, o.reopen_tokens); });
  AddTokens(reopen, "--tokens", o.reopen_tokens, "The length of the text");

  CLI::App& keep = all.Add("keep", "Reading that is saved, beside unsaved",
                           [&](Session& session) { RunKeeping(session, o.keep_rounds); });
  AddCount(keep, "--rounds", o.keep_rounds, "How many", 1000);
}

void AddUnread(Benchmarks& all, CommandLine& o) {
  CLI::App& quick = all.Add("quick", "The wait for a quick answer, beside a read's",
                            [&](Session& session) { RunQuick(session, o.quick_rounds); });
  AddCount(quick, "--rounds", o.quick_rounds, "How many", 32);

  CLI::App& summaries = all.Add("summaries", "Summaries by ROUGE-L, beside exact attention",
                                [&](Session& session) { RunSummaries(session, o.stories); });
  summaries.add_option("file", o.stories, "JSON Lines with text, question and answers")->required();

  CLI::App& lists = all.Add("lists", "A list of all the like facts that are planted in the text",
                            [&](Session& session) { RunLists(session, o.lists); });
  AddTokens(lists, "--tokens", o.lists.tokens, "Of the text");
  AddCount(lists, "--facts", o.lists.facts, "Of each kind", 1000);
  lists.add_option("--seed", o.lists.seed);
}

void AddAgents(Benchmarks& all, CommandLine& o) {
  CLI::App& agent = all.Add("agent", "A session with tools, beside a client that drops old turns",
                            [&](Session& session) { RunAgent(session, o.agent); });
  AddTokens(agent, "--lengths", o.agent.lengths, "Such as 4K,32K,256K");
  AddTokens(agent, "--keep", o.agent.kept_tokens,
            "Tokens that the other client keeps; 0 is no such client", 0);
  AddCount(agent, "--orders", o.agent.orders, "Early values, each of which is asked for twice",
           256);
  AddCount(agent, "--rounds", o.agent.rounds, "Timed turns");
  agent.add_option("--seed", o.agent.seed);

  CLI::App& grammar = all.Add("grammar", "Decoding under a schema, beside free decoding",
                              [&](Session& session) { RunGrammar(session, o.grammar_rounds); });
  AddCount(grammar, "--rounds", o.grammar_rounds, "How many");
}

void WriteReport(const std::vector<std::string>& results, const std::filesystem::path& folder) {
  std::vector<Row> rows;
  for (const std::string& path : results) {
    for (Row& row : ReadResults(path)) rows.push_back(std::move(row));
  }
  for (const auto& [name, contents] : MakeReport(rows)) {
    WriteFileAtomically(folder / name, contents);
    fmt::print("{}\n", (folder / name).string());
  }
}

int Main(int argc, char** argv) {
  CLI::App app("Measures Longhaul on this machine.", "longhaul-bench");
  app.set_version_flag("--version", cli::DescribeVersion());
  app.require_subcommand(1);
  app.option_defaults()->always_capture_default();
  Benchmarks all(app);
  CommandLine options;
  AddQuestions(all, options);
  AddScores(all, options);
  AddSpeeds(all, options);
  AddAgents(all, options);
  AddUnread(all, options);
  CLI::App& report = *app.add_subcommand("report", "One HTML page and SVG charts, from results");
  report.add_option("results", options.results, "Files that --results wrote")->required();
  report.add_option("-o,--output", options.folder, "A folder");
  report.callback([&] { WriteReport(options.results, options.folder); });
  int usage = 0;
  const auto [code, failure] = cli::Attempt([&] {
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      usage = app.exit(error) == 0 ? 0 : 2;
    }
  });
  if (code == 0) return usage;
  fmt::print(stderr, "error: {}\n", cli::EscapeControls(failure));
  return code;
}

}  // namespace
}  // namespace longhaul::bench

int main(int argc, char** argv) { return longhaul::bench::Main(argc, argv); }
