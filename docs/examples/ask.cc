// Reads a file once, then answers each question about it.
#include <longhaul/engine.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: " << argv[0] << " CONFIG.toml FILE QUESTION...\n";
    return 2;
  }
  longhaul::Monitor monitor;
  monitor.on_progress = [](const longhaul::Progress& progress) {
    if (progress.stage != longhaul::Progress::Stage::kRead) return;
    std::cerr << "read " << progress.done << " of " << progress.total << " tokens\n";
  };

  try {
    longhaul::Config config = longhaul::Config::FromFile(argv[1]);
    config.sampling.max_tokens = 64;
    longhaul::Engine engine(config, monitor);
    longhaul::Context text = engine.Read({argv[2]});
    for (int i = 3; i < argc; ++i) {
      const longhaul::Answer answer =
          text.Ask(argv[i], [](std::string_view piece) { std::cout << piece << std::flush; });
      std::cout << "\n(" << answer.stats.decode_tokens_per_s << " tokens/s)\n";
      for (const longhaul::Source& source : answer.sources) {
        std::cout << source.path << ':' << source.first_line << '-' << source.last_line << '\n';
      }
    }
  } catch (const longhaul::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
