#include "engine/cli/commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "engine/cli/batch_file.h"
#include "engine/cli/report.h"
#include "engine/cli/signals.h"
#include "engine/doctor/doctor.h"
#include "longhaul/engine.h"

namespace longhaul::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void Refuse(const std::string& message) { throw Error(ErrorCode::kBadInput, message); }

bool IsStandardInput(const fs::path& path) { return path == "-" || path == "/dev/stdin"; }

void CheckInputs(const Arguments& arguments, Console& console) {
  std::vector<fs::path> paths = arguments.files;
  for (const auto& path : {arguments.text_file, arguments.batch_file, arguments.config_file}) {
    if (path) paths.push_back(*path);
  }
  if (arguments.config_file == "-") Refuse("--config takes a file; for a pipe, give /dev/stdin");
  for (const fs::path& path : paths) {
    if (path.empty()) Refuse("a file's name is empty");
    if (!IsStandardInput(path) && access(path.c_str(), R_OK) != 0) {
      Refuse(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
    }
  }
  const auto uses = std::count_if(paths.begin(), paths.end(), IsStandardInput);
  if (uses > 1) Refuse("standard input is given more than once, and can be read only once");
  if (uses == 1 && isatty(STDIN_FILENO) != 0) {
    console.Notice("reading standard input; Ctrl-D ends it");
  }
}

std::vector<Request> LoadRequests(const Arguments& arguments, Console& console) {
  std::vector<Request> requests;
  if (arguments.batch_file) {
    requests =
        ParseBatch(ReadTextFile(*arguments.batch_file, console.MakeMonitor()),
                   *arguments.batch_file, [&](std::string_view text) { console.Notice(text); });
  } else if (arguments.text_file) {
    requests.push_back(
        {ReadTextFile(*arguments.text_file, console.MakeMonitor()), arguments.text_file->string()});
  } else {
    requests.push_back({*arguments.text, ""});
  }

  const bool asking = arguments.command == Command::kAsk;
  for (const Request& request : requests) {
    const std::string subject =
        fmt::format("{}{}the {}", request.origin, request.origin.empty() ? "" : ": ",
                    asking ? "question" : "prompt");
    if (asking ? IsBlank(request.text) : request.text.empty()) Refuse(subject + " is empty");
    if (arguments.text && !IsUtf8(request.text)) Refuse(subject + " is not valid UTF-8");
  }
  return requests;
}

// Ends an answer that has been streamed.
void PrintEnding(const Answer& answer, Console& console) {
  console.Print("\n");
  for (const Source& source : answer.sources) {
    console.Say(fmt::format("source: {}:{}-{}", source.path, source.first_line, source.last_line));
  }
}

void AnswerRequests(const Arguments& arguments, const Config& config, Console& console) {
  const std::vector<Request> requests = LoadRequests(arguments, console);
  DeferInterrupts();
  Engine engine(config, console.MakeMonitor());
  std::optional<Context> context;
  if (arguments.command == Command::kAsk) context = engine.Read(arguments.files);

  TextCallback stream;
  if (!arguments.json) stream = [&](std::string_view piece) { console.Print(piece); };
  const Options options = {.prompt_logprobs = arguments.prompt_logprobs};
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::string_view text = requests[i].text;
    if (!arguments.json && requests.size() > 1) {
      if (i > 0) console.Print("\n");
      console.Say(
          fmt::format("[{}/{}] {:.100}", i + 1, requests.size(), text.substr(0, text.find('\n'))));
    }
    const Answer answer =
        context ? context->Ask(text, stream, options) : engine.Generate(text, stream, options);
    if (arguments.json) {
      console.Print(AnswerJson(answer, arguments.prompt_logprobs));
      continue;
    }
    PrintEnding(answer, console);
    if (answer.finish_reason == FinishReason::kLength) {
      console.Notice(fmt::format("stopped at the limit of {} tokens; --max-tokens raises it",
                                 config.sampling.max_tokens));
    }
  }
}

void PrintPlan(const Arguments& arguments, const Config& config, Console& console) {
  DeferInterrupts();
  const Monitor monitor = console.MakeMonitor();
  const Plan plan = arguments.files.empty() ? PlanForTokens(config, arguments.tokens, monitor)
                                            : PlanForFiles(config, arguments.files, monitor);
  if (Interrupted()) return;
  console.Print(arguments.json ? PlanJson(plan) : PlanTable(plan));
}

void PrintTokens(const Arguments& arguments, const Config& config, Console& console) {
  const std::string text = ReadTextFile(arguments.files.front(), console.MakeMonitor());
  DeferInterrupts();
  const std::vector<int32_t> tokens = Tokenize(config, text, console.MakeMonitor());
  if (arguments.json) {
    console.Print(TokensJson(tokens));
  } else if (!tokens.empty()) {
    console.Print(fmt::format("{}\n", fmt::join(tokens, "\n")));
  }
}

void PrintDiagnosis(const Arguments& arguments, const Config& config, Console& console) {
  DeferInterrupts();
  int failures = 0;
  Diagnose(config, console.MakeMonitor(), [&](const Finding& finding) {
    failures += finding.ok ? 0 : 1;
    console.Print(arguments.json ? FindingJson(finding)
                                 : fmt::format("{:<11}{}{}\n", finding.subject,
                                               finding.ok ? "" : "FAILED: ", finding.text));
  });
  if (failures > 0)
    throw Error(ErrorCode::kDevice, fmt::format("{} of the checks failed", failures));
}

}  // namespace

void RunCommand(const Arguments& arguments, Console& console) {
  if (arguments.command == Command::kPrint) {
    console.Print(arguments.message);
    return;
  }
  CheckInputs(arguments, console);
  const Config config = LoadConfig(arguments);
  if (arguments.command == Command::kPlan) {
    PrintPlan(arguments, config, console);
  } else if (arguments.command == Command::kDoctor) {
    PrintDiagnosis(arguments, config, console);
  } else if (arguments.command == Command::kTokenize) {
    PrintTokens(arguments, config, console);
  } else {
    AnswerRequests(arguments, config, console);
  }
}

}  // namespace longhaul::cli
