#include "engine/cli/commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "engine/cli/answering.h"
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
    AnswerAll(arguments, config, console);
  }
}

}  // namespace longhaul::cli
