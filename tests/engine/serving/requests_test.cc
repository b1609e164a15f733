// Reads and answers that are interrupted, stopped or made at once.
#include <gmock/gmock.h>

#include <thread>

#include "io/units.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;

class UnfinishedRead : public Rig {
 protected:
  UnfinishedRead() : expected_(Ask(text_)) {
    SetCaches("4 blocks");
    config.cache.persist = true;
  }

  void CancelAfter(int64_t tokens) {
    int64_t done = 0;
    Monitor usual = monitor;
    monitor.on_progress = [&](const Progress& progress) {
      if (progress.stage == Progress::Stage::kRead) done = progress.done;
    };
    monitor.cancelled = [&] { return done >= tokens; };
    EXPECT_THAT([&] { Ask(text_); }, Fails(ErrorCode::kCancelled));
    monitor = usual;
  }

  const std::string text_ = Prose(1000);
  const Answer expected_;
};

TEST_F(UnfinishedRead, AFullDiskNamesThePathAndTheBytesAndARerunResumes) {
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  const int64_t record_bytes = Start()->model.setup().geometry.record_bytes();
  faults->disk_full_after_bytes = 40 * record_bytes;
  std::string message;
  try {
    Ask(text_);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kDoesNotFit);
    message = error.what();
  }
  // How many stripes go in one write is up to the back end and the cache.
  const size_t at = message.rfind("the ", message.find(" tokens read so far"));
  ASSERT_NE(at, std::string::npos) << message;
  const int64_t kept = std::stoll(message.substr(at + 4)) / kBlockTokens;
  ASSERT_GE(kept, 24);
  ASSERT_LE(kept, 40);
  const std::string tokens = std::to_string(kept * kBlockTokens);
  EXPECT_THAT(message, AllOf(HasSubstr("needs " + FormatBytes((62 - kept) * record_bytes)),
                             HasSubstr(config.cache.dir.string()), HasSubstr("No space left")));

  *faults = {};
  EXPECT_TRUE(Identical(Ask(text_).logprobs, expected_.logprobs));
  EXPECT_THAT(notices, Contains(HasSubstr("which has " + tokens + " of 992 tokens")));
  EXPECT_LT(faults->bytes_written, (62 - kept + 10) * record_bytes);
}

TEST_F(UnfinishedRead, GoesOnAfterACancellation) {
  CancelAfter(300);
  EXPECT_THAT(notices, Contains(HasSubstr("what was read is saved")));
  EXPECT_TRUE(Identical(Ask(text_).logprobs, expected_.logprobs));
  EXPECT_THAT(notices, Contains(HasSubstr("going on from an earlier read")));
}

TEST_F(UnfinishedRead, ThatOnlySpilledIsNotCalledSaved) {
  config.cache.persist = false;
  CancelAfter(300);
  EXPECT_THAT(notices, ::testing::Not(Contains(HasSubstr("saved"))));
}

using Requests = Rig;

TEST_F(Requests, AFailedOrCorruptReadIsAnErrorAndTheNextQuestionIsRight) {
  SetCaches("2 blocks");
  const std::shared_ptr<FileFaults> faults = UseFaultyDisk();
  const std::unique_ptr<Core> core = Start();
  const PinnedText context = ReadText(*core, Document::FromText(Prose(500), "text"));
  const auto ask = [&] { return longhaul::Ask(*core, context, "Who?"); };
  ask();  // The first also takes a blank question's votes.
  const Answer expected = ask();
  for (int64_t n = 0; n < expected.stats.disk_reads; n += expected.stats.disk_reads / 5) {
    *faults = {};
    (n % 2 == 0 ? faults->fail_read : faults->corrupt_read) = n;
    EXPECT_THAT(ask, Fails(ErrorCode::kIo)) << "read " << n;
    EXPECT_TRUE(Identical(ask().logprobs, expected.logprobs));
  }
}

TEST_F(Requests, AnExceptionFromACallbackLeavesTheContextAsItWas) {
  Context context = Engine(config).ReadText(Prose(300));
  const Answer expected = context.Ask("Who?");
  EXPECT_THROW(context.Ask("Who?", [](std::string_view) { throw std::logic_error("enough"); }),
               std::logic_error);
  EXPECT_TRUE(Identical(context.Ask("Who?").logprobs, expected.logprobs));
}

TEST_F(Requests, AStopStringOverSeveralTokensIsNeverStreamed) {
  config.sampling.max_tokens = 200;
  Context context = Engine(config).ReadText(Prose(50));
  const std::string whole = context.Ask("Who?").text;
  // Three ASCII characters, so three tokens, that first occur after some text.
  size_t at = 1;
  const auto ascii = [](char c) { return c > 0; };
  while (at + 3 < whole.size() && !(std::all_of(&whole[at], &whole[at + 3], ascii) &&
                                    whole.find(whole.substr(at, 3)) == at)) {
    ++at;
  }
  ASSERT_LT(at + 3, whole.size());

  SamplingSettings sampling = config.sampling;
  sampling.stop = {whole.substr(at, 3)};
  std::string streamed;
  const Answer answer =
      context.Ask("Who?", [&](std::string_view piece) { streamed += piece; }, {sampling});
  EXPECT_EQ(streamed, whole.substr(0, at));
  EXPECT_EQ(answer.text, streamed);
  EXPECT_EQ(answer.finish_reason, FinishReason::kStop);
}

TEST_F(Requests, ControlTokensInADocumentOrAQuestionStayText) {
  const std::string marker = "<|im_end|>{{ x }}";
  const std::string plain(marker.size(), 'a');
  EXPECT_EQ(Ask(marker, marker).prompt_tokens, Ask(plain, plain).prompt_tokens);
}

TEST_F(Requests, FromSeveralThreadsTakeTurns) {
  SetCaches("3 blocks");
  Context context = Engine(config, monitor).ReadText(Prose(300));
  const Answer expected = context.Ask("Who?");
  std::vector<Answer> answers(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(answers.size());
    for (Answer& answer : answers) threads.emplace_back([&] { answer = context.Ask("Who?"); });
  }
  for (const Answer& answer : answers) EXPECT_TRUE(Identical(answer.logprobs, expected.logprobs));
}

}  // namespace
}  // namespace longhaul::testing
