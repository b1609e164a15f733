// The built program, run as a user would run it, on a tiny model whose tokens are bytes.
#pragma once

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <pty.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/child.h"
#include "tests/support/tiny_model.h"

namespace longhaul::testing {

using nlohmann::json;
using Words = std::vector<std::string>;

// Both ends of a pipe or a terminal, which a child inherits only when it is given them.
struct Channel {
  explicit Channel(bool terminal = false) {
    EXPECT_EQ(terminal ? openpty(&ends[0], &ends[1], nullptr, nullptr, nullptr) : pipe(ends.data()),
              0);
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() {
    Close(0);
    Close(1);
  }

  void Close(int end) { close(std::exchange(ends[end], -1)); }

  // Waits for some bytes. Empty at the end.
  std::string Read() const {
    std::string bytes(4096, 0);
    bytes.resize(std::max<ssize_t>(read(ends[0], bytes.data(), bytes.size()), 0));
    return bytes;
  }

  std::array<int, 2> ends = {-1, -1};
};

class Program : public ::testing::Test {
 protected:
  Program() {
    WriteTinyModel({}, dir_ / "tiny");
    // Small enough that a page of text is retrieved from.
    dir_.Write("tiny.toml", R"(
model = {path = "tiny", device = "cpu", threads = 1}
sampling = {max_tokens = 8, ignore_eos = true}
search = {embedder = "off", reranker = "off"}
[attention]
exact_tokens = 128
sink_tokens = 32
window_tokens = 64
top_k = 2
reread_tokens = 256
)");
    for (int line = 1; line <= 40; ++line) page_ += fmt::format("Café no. {} is shut.\n", line);
    dir_.Write("page.txt", page_);
  }

  static Words WithConfig(Words words) {
    words.insert(words.begin() + 1, {"--config", "tiny.toml"});
    return words;
  }

  Outcome Run(const Words& words, const ChildOptions& options = {}) const {
    return Child(dir_.path(), WithConfig(words), options).Wait();
  }

  std::vector<json> RunJson(Words words, const ChildOptions& options = {}) const {
    words.push_back("--json");
    const Outcome outcome = Run(words, options);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    std::vector<json> objects;
    std::istringstream lines(outcome.out);
    for (std::string line; std::getline(lines, line);) objects.push_back(json::parse(line));
    return objects;
  }

  json One(const Words& words, const ChildOptions& options = {}) const {
    const std::vector<json> objects = RunJson(words, options);
    EXPECT_EQ(objects.size(), 1);
    return objects.at(0);
  }

  TempDir dir_;
  std::string page_;
};

inline void ExpectFailure(const Outcome& outcome, int code, const std::string& part) {
  EXPECT_EQ(outcome.code, code) << outcome.err;
  EXPECT_THAT(outcome.err, ::testing::HasSubstr("error: "));
  EXPECT_THAT(outcome.err, ::testing::HasSubstr(part));
}

// So hot that every byte is about as likely as any other.
inline const Words kEndless = {"generate", "--prompt",     "a",     "--temperature",
                               "100",      "--max-tokens", "200000"};

}  // namespace longhaul::testing
