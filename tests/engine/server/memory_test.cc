// The built server under a limit on its memory, given the worst bodies that its own limits allow.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/engine/server/served.h"
#include "tests/support/child.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBodyBytes = (4 << 20) - 200;
constexpr int64_t kLimitBytes = 300 << 20;

std::string Repeat(std::string_view piece) {
  std::string text;
  while (text.size() + piece.size() <= kBodyBytes) text += piece;
  return text;
}

// A control group with a limit on its memory, if one can be made.
class MemoryGroup {
 public:
  MemoryGroup() {
    for (const auto& [root, file] : {std::pair{"/sys/fs/cgroup/memory", "memory.limit_in_bytes"},
                                     {"/sys/fs/cgroup", "memory.max"}}) {
      std::error_code error;
      const fs::path group = fs::path(root) / fmt::format("longhaul-test-{}", getpid());
      if (!fs::exists(fs::path(root) / "cgroup.procs", error) ||
          !fs::create_directory(group, error))
        continue;
      if (fs::exists(group / file, error) && std::ofstream(group / file)
                                                 << kLimitBytes << std::flush) {
        path_ = group;
        return;
      }
      fs::remove(group, error);
    }
  }
  ~MemoryGroup() { rmdir(path_.c_str()); }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

class ServerMemory : public ::testing::Test {
 protected:
  void WriteModel(const std::string& tokenizer) const {
    WriteTinyModel({.vocab = 4096}, dir_ / "model");
    fs::copy_file("tests/engine/text/data/" + tokenizer + ".json", dir_ / "model/tokenizer.json",
                  fs::copy_options::overwrite_existing);
  }

  Response Post(const std::string& path, const std::string& body) const {
    Client client(port_);
    client.Post(path, body);
    return client.Read();
  }

  int64_t Metric(const std::string& name) const {
    Client client(port_);
    client.Send("GET /metrics HTTP/1.1\r\n\r\n");
    const std::string text = client.Read().body;
    const std::string start = "\nlonghaul_" + name + " ";
    return static_cast<int64_t>(std::stod(text.substr(text.find(start) + start.size())));
  }

  int LongestToken() const {
    const Tokenizer tokenizer = Tokenizer::FromJson(Slurp(dir_ / "model/tokenizer.json"), "");
    int longest = 0;
    for (int id = 0; id < tokenizer.size(); ++id) {
      if (tokenizer.TokenBytes(id).size() > tokenizer.TokenBytes(longest).size()) longest = id;
    }
    return longest;
  }

  void SendTheWorst() const {
    for (const char* piece : {"7", " ", " 7", "海", "a"}) {
      SCOPED_TRACE(piece);
      const std::string text = Repeat(piece);
      EXPECT_EQ(Post("/tokenize", R"({"prompt": ")" + text + R"("})").status, 200);
      EXPECT_EQ(Post("/v1/chat/completions",
                     R"({"max_tokens": 100000000, "messages": [{"role": "user", "content": "A)" +
                         text + R"(?"}]})")
                    .status,
                400);
    }
    const std::string longest = std::to_string(LongestToken());
    for (const std::string& piece : {std::string("1,"), longest + ",", longest + ",      "}) {
      const std::string ids = "[" + Repeat(piece) + "1]";
      EXPECT_THAT(Post("/detokenize", R"({"tokens": )" + ids + "}").status,
                  ::testing::AnyOf(200, 400, 413));
    }
    EXPECT_EQ(Post("/v1/completions",
                   json{{"prompt", std::string(100'000, 'a')}, {"echo", true}, {"n", 256}}.dump())
                  .status,
              400);
  }

  void Check(const std::string& tokenizer, const std::string& shell_setup) {
    SCOPED_TRACE(tokenizer);
    WriteModel(tokenizer);
    std::array<int, 2> out = {};
    ASSERT_EQ(pipe(out.data()), 0);
    const server::Descriptor read_end(out[0]);
    Child child(dir_.path(),
                {"serve", "-m", "model", "--port", "0", "--device", "cpu", "--threads", "1",
                 "--set", "server.body_mib=4", "--set", "server.connections=4", "--set",
                 "search.embedder=off", "--set", "search.reranker=off"},
                {.out_fd = out[1], .shell_setup = shell_setup});
    close(out[1]);
    std::string line(100, 0);
    ASSERT_GT(read(out[0], line.data(), line.size()), 0) << child.Wait().err;
    port_ = std::stoi(line.substr(line.rfind(':') + 1));
    SendTheWorst();
    EXPECT_EQ(Post("/v1/completions", R"({"prompt": "a", "max_tokens": 1})").status, 200);
    EXPECT_LE(Metric("peak_resident_bytes"), Metric("planned_bytes"));
    child.Signal(SIGTERM);
    EXPECT_EQ(child.Wait().code, 0);
  }

  TempDir dir_;
  int port_ = 0;
};

// One tokenizer normalises, and one marks spaces.
TEST_F(ServerMemory, StaysInsideItsPlanUnderAnAddressLimit) {
  for (const char* tokenizer : {"qwen", "mistral"}) {
    Check(tokenizer, fmt::format("ulimit -v {}", kLimitBytes >> 10));
  }
}

TEST_F(ServerMemory, StaysInsideItsPlanInAControlGroup) {
  const MemoryGroup group;
  if (group.path().empty()) GTEST_SKIP() << "no control group with a memory limit can be made";
  Check("smollm2", "echo $$ > " + (group.path() / "cgroup.procs").string());
}

}  // namespace
}  // namespace longhaul::testing
