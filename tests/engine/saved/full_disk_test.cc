// A saved text answers from a disk that can take nothing more.
#include <gmock/gmock.h>
#include <unistd.h>

#include "engine/api/dispatcher.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;

class FullDisk : public Rig {
 protected:
  FullDisk() {
    config.cache.persist = true;
    config.cache.io = "threads";
    config.sampling.max_tokens = 200;  // So that the answer leaves the window.
    SetCaches("8 blocks");
    expected_ =
        Engine(config, monitor).ReadAs("n", {dir.Write("a.txt", Prose(1499) + ".")}).Ask("Who?");
  }

  bool AnswersAsBefore() {
    const std::unique_ptr<Core> core = Start();
    const PinnedText context = ReadNamed(*core, PrepareOpen(core->store, "n", false));
    return context.cached_tokens == context.tokens() &&
           Identical(longhaul::Ask(*core, context, "Who?", {}, {}).logprobs, expected_.logprobs);
  }

  bool ServesAsBefore() {
    const std::unique_ptr<Core> core = Start();
    core->admission.Admit({1, 1});
    Dispatcher dispatcher(*core);
    const auto box = std::make_shared<Mailbox>(1, nullptr);
    dispatcher.Add(CallInput(*core, Call{.messages = {{"user", "Who?"}}, .context = "n"}), box);
    while (!dispatcher.idle()) dispatcher.Step();
    std::vector<Reply> replies;
    box->Collect(replies, false);
    const Answer& answer = replies.at(0).result.answer;
    return answer.cached_tokens > 1450 && Identical(answer.logprobs, expected_.logprobs);
  }

  void AllowWriting(bool allows) const {
    const auto how = allows ? fs::perm_options::add : fs::perm_options::remove;
    for (const fs::path& path : fs::recursive_directory_iterator(config.cache.dir)) {
      fs::permissions(path, fs::perms::owner_write, how);
    }
    fs::permissions(config.cache.dir, fs::perms::owner_write, how);
  }

  // Root may write anywhere.
  bool BecomeAUser() const {
    constexpr uid_t kNobody = 65534;
    if (geteuid() != 0) return true;
    bool owns = chown(dir.path().c_str(), kNobody, kNobody) == 0;
    for (const fs::path& path : fs::recursive_directory_iterator(dir.path())) {
      owns = owns && chown(path.c_str(), kNobody, kNobody) == 0;
    }
    return owns && setuid(kNobody) == 0;
  }

  Answer expected_;
};

TEST_F(FullDisk, ANameAnswersWithNoByteFreeAndNothingIsEvicted) {
  Ask(Prose(200, 2));
  platform.free_disk_bytes = 0;
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  EXPECT_TRUE(AnswersAsBefore());
  EXPECT_TRUE(ServesAsBefore());
  EXPECT_EQ(faults->bytes_written, 0);
  EXPECT_EQ(ListContexts(config).size(), 2);
  EXPECT_THAT([&] { Ask(Prose(3000, 3)); }, Fails(ErrorCode::kDoesNotFit));
}

TEST_F(FullDisk, APlanSavesNothingToAStoreThatIsReadOnly) {
  SetCaches("auto");
  AllowWriting(false);
  const auto as_a_user = [&] {
    _exit(BecomeAUser() && PlanForTokens(config, 9000).disk_bytes == 0 ? 0 : 1);
  };
  EXPECT_EXIT(as_a_user(), ::testing::ExitedWithCode(0), "");
  AllowWriting(true);
}

TEST_F(FullDisk, ANameAnswersFromAStoreThatIsReadOnly) {
  AllowWriting(false);
  const auto as_a_user = [&] {
    _exit(BecomeAUser() && ListContexts(config).size() == 1 && AnswersAsBefore() && ServesAsBefore()
              ? 0
              : 1);
  };
  EXPECT_EXIT(as_a_user(), ::testing::ExitedWithCode(0), "");
  AllowWriting(true);
}

}  // namespace
}  // namespace longhaul::testing
