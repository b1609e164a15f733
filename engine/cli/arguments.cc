#include "engine/cli/arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>

#include "engine/cli/completion.h"
#include "longhaul/error.h"
#include "longhaul/version.h"

namespace longhaul::cli {
namespace {

struct SettingFlag {
  const char* names;
  const char* type;
  const char* key;
  const char* help;
};

constexpr std::array<SettingFlag, 8> kSettingFlags = {{
    {"-m,--model", "MODEL", "model.path", "A model's folder, GGUF file or Hugging Face id"},
    {"--max-tokens", "N", "sampling.max_tokens", "The most tokens in an answer"},
    {"--temperature", "T", "sampling.temperature", "0 always picks the likeliest token"},
    {"--seed", "N", "sampling.seed", "The seed for sampling"},
    {"--thinking", "MODE", "model.thinking", "auto, on, off, low, medium or high"},
    {"--threads", "N", "model.threads", "0 takes every core that may be used"},
    {"--device", "NAME", "model.device", "auto, cpu, cuda, cuda:N, or several GPUs as in cuda:0,1"},
    {"--batch", "N", "batch.size", "The most questions or prompts to run together"},
}};

constexpr const char* kFooter = R"(Examples:
  longhaul ask -f story.txt "What is the mare called?"
  longhaul ask --quick -m ibm-granite/granite-4.0-350m -f papers "Which data set was used?"
  longhaul plan --config smollm2-1.7b --tokens 1000000 --set cache.host=4GiB

"longhaul COMMAND --help" lists a command's options, and docs/settings.md every setting.
Exit codes: 0 done, 1 failed, 2 bad input or settings, 3 does not fit, 130 interrupted.)";

[[noreturn]] void Refuse(const std::string& message) { throw Error(ErrorCode::kBadInput, message); }

CLI::Option* AddValue(CLI::App& command, const char* names, const char* type,
                      const std::string& help) {
  return command.add_option(names)->description(help)->type_name(type);
}

CLI::Option* AddFlag(CLI::App& command, const char* name, const char* help) {
  return command.add_flag(name)->description(help)->disable_flag_override();
}

// Each use of the option takes one value, so it never swallows the question.
CLI::Option* Repeatable(CLI::Option* option) {
  return option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void AddCommonOptions(CLI::App& command) {
  AddFlag(command, "--json", "Print JSON, one object a line");
  const std::string group = "Settings (flags override --set, which overrides --config)";
  AddValue(command, "--config", "FILE|PRESET", kConfigHelp)->group(group);
  Repeatable(AddValue(command, "--set", "KEY=VALUE", "Any setting, as in cache.host=1GiB; repeat"))
      ->group(group);
  for (const SettingFlag& flag : kSettingFlags) {
    AddValue(command, flag.names, flag.type, fmt::format("{} ({})", flag.help, flag.key))
        ->take_last()
        ->group(group);
  }
  Repeatable(AddValue(command, "--draft", "MODEL",
                      "A smaller model to guess tokens ahead; repeat (speculation.drafts)"))
      ->group(group);
}

// Of the commands that give answers.
void AddAnswerOptions(CLI::App& ask, CLI::App& summarise, CLI::App& chat, CLI::App& generate) {
  for (CLI::App* command : {&ask, &summarise, &chat, &generate}) {
    CLI::Option* schema = AddValue(*command, "--schema", "FILE",
                                   "Hold the answer to a JSON Schema, from a file or written out");
    AddValue(*command, "--regex", "PATTERN", "Hold the answer to a regular expression")
        ->excludes(schema);
    if (command == &generate) continue;
    AddValue(*command, "--system", "TEXT", "A system message, such as \"Answer in one line.\"");
    AddFlag(*command, "--show-thinking", "Write the model's thinking to standard error");
  }
  const char* quick = "Answer in seconds from a search alone, without reading the text";
  AddFlag(chat, "--quick", quick);
  AddFlag(ask, "--whole", "Go through all of the text, for \"list every\" and \"how many\"")
      ->excludes(AddFlag(ask, "--quick", quick));
}

void AddCommands(CLI::App& app) {
  const char* files = "A document, a folder, or - for standard input; repeat for more";

  CLI::App& ask = *app.add_subcommand("ask", "Answer questions about files of any length");
  AddValue(ask, "question", "",
           "The question, in quotes. With no -f, the text is what is piped in, if anything");
  Repeatable(AddValue(ask, "-f,--file", "PATH", files));
  const char* context =
      "A named context, in place of files. Its model and settings are the default";
  AddValue(ask, "--context", "NAME", context);
  AddValue(ask, "--questions", "FILE",
           "Several questions: a JSON array, JSON Lines or plain lines");

  CLI::App& summarise = *app.add_subcommand("summarise", "Summarise files of any length");
  summarise.alias("summarize");
  Repeatable(AddValue(summarise, "-f,--file", "PATH", files));
  AddValue(summarise, "--context", "NAME", context);

  CLI::App& generate = *app.add_subcommand("generate", "Continue raw text, with no chat template");
  AddValue(generate, "--prompt", "TEXT", "The text to continue");
  AddValue(generate, "--prompt-file", "FILE", "One prompt from a file, or - for standard input");
  AddValue(generate, "--prompts", "FILE",
           "Several prompts: a JSON array, JSON Lines or plain lines");
  AddFlag(generate, "--prompt-logprobs", "Add the prompt's log-probabilities to the JSON");

  CLI::App& chat = *app.add_subcommand("chat", "Talk about files, over several turns");
  Repeatable(AddValue(chat, "-f,--file", "PATH", files));
  AddValue(chat, "--context", "NAME", context);

  CLI::App& read = *app.add_subcommand("read", "Read files now, so that later questions are quick");
  Repeatable(AddValue(read, "-f,--file", "PATH", files));
  AddValue(read, "--name", "NAME", "Keep it under this name, until that is removed");
  AddFlag(read, "--refresh",
          "Bring the named context up to date, reading only the files that changed");

  CLI::App& contexts = *app.add_subcommand("contexts", "List or remove what has been read");
  AddValue(contexts, "action", "list|rm", "What to do");
  contexts.add_option("names")
      ->description("The names or ids to remove")
      ->expected(0, -1)
      ->allow_extra_args()
      ->type_name("");
  AddFlag(contexts, "--unnamed", "Remove all that have no name");

  CLI::App& plan =
      *app.add_subcommand("plan", "Show the memory, disk and time needed, without loading weights");
  Repeatable(AddValue(plan, "-f,--file", "PATH", files));
  AddValue(plan, "--tokens", "N", "The text's length, in place of files");
  AddValue(plan, "--tensor-type", "TYPE",
           "Plan for a GGUF file of the model in a type such as Q4_K");

  CLI::App& tokenize = *app.add_subcommand("tokenize", "Print a text's token ids, one a line");
  AddValue(tokenize, "-f,--file", "FILE", "A text file, or - for standard input");

  CLI::App& doctor =
      *app.add_subcommand("doctor", "Check the CPU, the GPU and the disk, in a few seconds");

  CLI::App& serve =
      *app.add_subcommand("serve", "Serve the model over OpenAI's and Anthropic's HTTP APIs");
  AddValue(serve, "--host", "ADDRESS", "127.0.0.1 by default (server.host)");
  AddValue(serve, "--port", "N", "8080 by default; 0 takes a free one (server.port)");

  CLI::App& completion = *app.add_subcommand("completion", "Print a script for a shell's Tab key");
  AddValue(completion, "shell", "bash|zsh|fish", "The shell");
  completion.footer("In ~/.bashrc: eval \"$(longhaul completion bash)\"");

  AddAnswerOptions(ask, summarise, chat, generate);
  for (CLI::App* command :
       {&ask, &summarise, &generate, &chat, &read, &contexts, &plan, &tokenize, &doctor, &serve}) {
    AddCommonOptions(*command);
    command->allow_extras()->footer("");  // RefuseExtras says more than the parser would.
  }
  serve.footer("With LONGHAUL_API_KEY set, every request but /health needs that key.");
}

std::vector<std::string> Values(const CLI::App& command, const std::string& name) {
  const CLI::Option* option = command.get_option_no_throw(name);
  return option != nullptr ? option->results() : std::vector<std::string>();
}

std::optional<std::string> Value(const CLI::App& command, const std::string& name) {
  const std::vector<std::string> values = Values(command, name);
  if (values.empty()) return std::nullopt;
  return values.back();
}

void RefuseExtras(const CLI::App& app, const CLI::App* command) {
  for (const std::string& word : app.remaining(true)) {
    if (word == "--") continue;
    const std::string name = command != nullptr ? command->get_name() + " " : "";
    if (word.starts_with('-')) {
      Refuse(fmt::format("unknown option {}; see longhaul {}--help", word, name));
    }
    if (command == nullptr) {
      Refuse(fmt::format(
          "unknown command \"{}\"; use ask, summarise, generate, chat, read, contexts, plan, "
          "tokenize, doctor, serve or completion",
          word));
    }
    Refuse(fmt::format("unexpected argument \"{}\"; {}", word,
                       name == "ask " ? "put the question in quotes, and give each file its own -f"
                                      : fmt::format("see longhaul {}--help", name)));
  }
}

std::vector<Override> ReadOverrides(const CLI::App& command) {
  std::vector<Override> overrides;
  for (const std::string& pair : Values(command, "--set")) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos) {
      Refuse(fmt::format("--set takes section.key=value, not \"{}\"", pair));
    }
    overrides.push_back(
        {"--set", CLI::detail::trim_copy(pair.substr(0, equals)), pair.substr(equals + 1)});
  }
  for (const SettingFlag& flag : kSettingFlags) {
    const std::string names = flag.names;
    const std::string name = names.substr(names.find("--"));
    if (const auto value = Value(command, name)) overrides.push_back({name, flag.key, *value});
  }
  for (const std::string name : {"host", "port"}) {
    if (const auto value = Value(command, "--" + name))
      overrides.push_back({"--" + name, "server." + name, *value});
  }
  return overrides;
}

int64_t ReadTokens(const std::string& text) {
  int64_t tokens = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result read = std::from_chars(text.data(), end, tokens);
  if (read.ec != std::errc() || read.ptr != end || tokens < 0 || tokens > int64_t{1} << 40) {
    Refuse(fmt::format("--tokens must be a whole number from 0 to 2^40, not \"{}\"", text));
  }
  return tokens;
}

void ReadReadOptions(const CLI::App& command, Arguments& arguments) {
  arguments.command = Command::kRead;
  arguments.context = Value(command, "--name");
  arguments.refresh = Value(command, "--refresh").has_value();
  if (arguments.refresh && !arguments.context) Refuse("--refresh needs --name NAME");
  if (!arguments.refresh && arguments.files.empty()) Refuse("read needs -f PATH");
}

void ReadContextsOptions(const CLI::App& command, Arguments& arguments) {
  const std::string action = Value(command, "action").value_or("list");
  arguments.command = action == "rm" ? Command::kRemove : Command::kList;
  arguments.names = Values(command, "names");
  arguments.unnamed = Value(command, "--unnamed").has_value();
  const bool chooses = arguments.unnamed || !arguments.names.empty();
  if (action != (chooses ? "rm" : "list")) {
    Refuse("use contexts list, contexts rm NAME... or contexts rm --unnamed");
  }
}

Arguments ReadCommand(const CLI::App& command) {
  Arguments arguments;
  arguments.config_file = Value(command, "--config");
  arguments.overrides = ReadOverrides(command);
  arguments.drafts = Values(command, "--draft");
  if (std::count(arguments.drafts.begin(), arguments.drafts.end(), "") > 0) {
    Refuse("--draft takes a model's folder, file or Hugging Face id, not an empty word");
  }
  arguments.json = Value(command, "--json").has_value();
  arguments.schema = Value(command, "--schema");
  arguments.regex = Value(command, "--regex");
  if (arguments.schema == "" || arguments.regex == "")
    Refuse("--schema and --regex can't be empty");
  arguments.show_thinking = Value(command, "--show-thinking").has_value();
  arguments.system = Value(command, "--system").value_or("");
  arguments.quick = Value(command, "--quick").has_value();
  arguments.whole = Value(command, "--whole").has_value();
  for (const std::string& file : Values(command, "--file")) arguments.files.emplace_back(file);

  arguments.context = Value(command, "--context");
  if (arguments.context && !arguments.files.empty()) {
    Refuse("give either -f PATH or --context NAME, not both");
  }

  const std::string& name = command.get_name();
  if (name == "chat") {
    arguments.command = Command::kChat;
    if (std::count(arguments.files.begin(), arguments.files.end(), "-") > 0) {
      Refuse("chat takes its questions from standard input, so -f can't be -");
    }
  } else if (name == "summarise") {
    arguments.command = Command::kSummarise;
  } else if (name == "read") {
    ReadReadOptions(command, arguments);
  } else if (name == "contexts") {
    ReadContextsOptions(command, arguments);
  } else if (name == "ask") {
    arguments.command = Command::kAsk;
    arguments.text = Value(command, "question");
    arguments.batch_file = Value(command, "--questions");
    if (arguments.text.has_value() == arguments.batch_file.has_value()) {
      Refuse("ask takes either a question or --questions FILE");
    }
  } else if (name == "generate") {
    arguments.command = Command::kGenerate;
    arguments.text = Value(command, "--prompt");
    arguments.text_file = Value(command, "--prompt-file");
    arguments.batch_file = Value(command, "--prompts");
    arguments.prompt_logprobs = Value(command, "--prompt-logprobs").has_value();
    if (command.count("--prompt") + command.count("--prompt-file") + command.count("--prompts") !=
        1) {
      Refuse("generate takes exactly one of --prompt TEXT, --prompt-file FILE and --prompts FILE");
    }
    if (arguments.prompt_logprobs && !arguments.json) Refuse("--prompt-logprobs needs --json");
  } else if (name == "plan") {
    arguments.command = Command::kPlan;
    arguments.tensor_type = Value(command, "--tensor-type").value_or("");
    if (const auto tokens = Value(command, "--tokens")) {
      if (!arguments.files.empty()) Refuse("plan takes either -f PATH or --tokens N, not both");
      arguments.tokens = ReadTokens(*tokens);
    }
  } else if (name == "serve") {
    arguments.command = Command::kServe;
  } else if (name == "doctor") {
    arguments.command = Command::kDoctor;
    if (Value(command, "--model"))
      Refuse("doctor checks the machine, not a model; try plan -m MODEL");
  } else {
    arguments.command = Command::kTokenize;
    if (arguments.files.empty()) Refuse("tokenize needs -f FILE");
  }
  return arguments;
}

// The words as the parser takes them: last first. It would give "--name=" the next word for its
// value, so that becomes "--name" and an empty word.
std::vector<std::string> ForParser(const std::vector<std::string>& words) {
  std::vector<std::string> split;
  bool options_ended = false;
  for (const std::string& word : words) {
    const bool is_text = options_ended || (!split.empty() && split.back() == "--prompt");
    if (!is_text && word.starts_with("--") && word.find('=') == word.size() - 1) {
      split.insert(split.end(), {word.substr(0, word.size() - 1), ""});
    } else {
      split.push_back(word);
    }
    options_ended = options_ended || (!is_text && word == "--");
  }
  return {split.rbegin(), split.rend()};
}

}  // namespace

Arguments ParseArguments(const std::vector<std::string>& words) {
  CLI::App app("Longhaul runs a language model over texts far longer than it was trained for.",
               "longhaul");
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", DescribeVersion(), "Print the version, commit and back ends");
  app.require_subcommand(0, 1)->allow_extras();
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  AddCommands(app);
  app.footer(kFooter);

  const auto chosen = [&]() -> const CLI::App* {
    return app.get_subcommands().empty() ? nullptr : app.get_subcommands().front();
  };
  try {
    app.parse(ForParser(words));
  } catch (const CLI::CallForVersion& version) {
    return {.message = std::string(version.what()) + "\n"};
  } catch (const CLI::CallForHelp&) {
    return {.message = app.help()};
  } catch (const CLI::ParseError& error) {
    Refuse(fmt::format("{}; see longhaul {}--help", error.what(),
                       chosen() != nullptr ? chosen()->get_name() + " " : ""));
  }
  RefuseExtras(app, chosen());
  if (chosen() == nullptr) Refuse("no command was given\n\n" + app.help());
  if (chosen()->get_name() == "completion")
    return {.message = CompletionScript(app, Value(*chosen(), "shell").value_or(""))};
  return ReadCommand(*chosen());
}

std::string DescribeVersion() {
  const Version version = GetVersion();
  return fmt::format("longhaul {}\ncommit: {}\nback ends: {}", version.number, version.commit,
                     version.back_ends);
}

}  // namespace longhaul::cli
