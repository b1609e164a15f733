#include "engine/tokenizer/stop_filter.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "tests/support/errors.h"

namespace longhaul::testing {

namespace {

TEST(StopFilter, HoldsBackOnlyWhatMayBeginAStopString) {
  StopFilter filter({"END"});
  EXPECT_EQ(filter.Push("the E"), "the ");
  EXPECT_EQ(filter.Push("N"), "");
  EXPECT_EQ(filter.Push("EN"), "EN");
  EXPECT_FALSE(filter.stopped());
  EXPECT_EQ(filter.Finish(), "EN");
}

TEST(StopFilter, ShowsTheSameTextHoweverItIsCut) {
  std::minstd_rand random(3);
  const auto letters = [&](size_t count) {
    std::string text;
    while (text.size() < count) text += "abc"[random() % 3];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::vector<std::string> stops = {letters(4),
                                            letters(2 + random() % 2)};  // Longest first.
    const std::string text = letters(random() % 20);
    size_t shown = text.size();
    for (size_t end = 1; end <= text.size() && shown == text.size(); ++end) {
      for (const std::string& stop : stops) {
        if (text.substr(0, end).ends_with(stop)) shown = std::min(shown, end - stop.size());
      }
    }
    StopFilter filter(stops);
    std::string streamed;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random() % 7;
      streamed += filter.Push(text.substr(at, size));
    }
    ASSERT_EQ(filter.stopped(), shown < text.size());
    ASSERT_EQ(streamed + filter.Finish(), text.substr(0, shown));
  }
}

TEST(StopFilter, RefusesAStopStringThatIsEmptyOrHalfACharacter) {
  EXPECT_THAT([] { StopFilter({"a", "b", ""}); }, Fails(ErrorCode::kBadInput, "empty"));
  EXPECT_THAT([] { StopFilter({"\xA9"}); }, Fails(ErrorCode::kBadInput, "stop string", "UTF-8"));
}

}  // namespace

}  // namespace longhaul::testing
