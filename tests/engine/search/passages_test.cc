#include "engine/search/passages.h"

#include <gmock/gmock.h>

#include <array>
#include <random>

#include "engine/common/boundary.h"
#include "tests/engine/rig.h"
#include "tests/engine/search/searched.h"

namespace longhaul::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::SizeIs;
using ::testing::StartsWith;

std::vector<std::string> Cut(const NamedTexts& files) {
  const Passages passages(DocumentOf(files));
  std::vector<std::string> texts;
  texts.reserve(passages.size());
  for (int32_t i = 0; i < passages.size(); ++i) texts.push_back(passages.ForSearch(i));
  return texts;
}

std::string Paragraph(int sentences) {
  std::string text = "Mr. Ash rowed out.";
  while (--sentences > 0) text += " Mr. Ash rowed out.";
  return text;
}

TEST(Passages, AreParagraphsAndShortOnesJoinTheNext) {
  const std::string whole = Paragraph(15);
  EXPECT_THAT(Cut({{"a", whole + "\n\nYes.\n\n" + whole + "\n\n" + whole}}),
              ElementsAre(whole, "Yes.\n\n" + whole, whole));
}

TEST(Passages, ALongParagraphIsCutBetweenSentences) {
  EXPECT_THAT(Cut({{"a", Paragraph(150)}}),
              AllOf(SizeIs(3), Each(AllOf(StartsWith("Mr. Ash"), EndsWith("out.")))));
}

TEST(Passages, HaveTheirPathAndTheHeadingsAboveThem) {
  const std::string body = Paragraph(15);
  const std::string page =
      "# Boat\n" + body + "\n\n## Oars\n\n" + body + "\n\n" + body + "\n\n# Car\n\nRed.";
  EXPECT_THAT(Cut({{"home/me/2026-09-16.md", page}, {"home/me/b/c.txt", "Blue."}}),
              ElementsAre("2026-09-16.md September\n# Boat\n" + body,
                          "2026-09-16.md September\n# Boat\n## Oars\n\n" + body,
                          "2026-09-16.md September\n# Boat\n## Oars\n" + body,
                          "2026-09-16.md September\n# Car\n\nRed.", "b/c.txt\nBlue."));
}

TEST(Passages, ACommentInAFenceIsNoHeading) {
  const std::string body = Paragraph(15);
  EXPECT_THAT(Cut({{"a.md", "```\n# run it\nmake\n```\n" + body + "\n\n" + body}}).back(), body);
}

TEST(Passages, ARowHasItsColumnsNamesWhateverPartsThem) {
  EXPECT_THAT(Cut({{"a", StaffTable()}}),
              AllOf(SizeIs(200),
                    Contains("id: 1151, name: Hugo Moreau, city: Lyon, France, salary: 55100")));
  for (const std::string delimiter : {"\t", ";", " | "}) {
    std::string table = "part" + delimiter + "use\n" + (delimiter == " | " ? "---|---\n" : "");
    for (int i = 0; i < 60; ++i) table += "brass hinge" + delimiter + "holds the hatch\n";
    EXPECT_THAT(Cut({{"a", table}}),
                AllOf(SizeIs(60), Each("part: brass hinge, use: holds the hatch")));
  }
}

TEST(Passages, ALogsLineStandsAloneButKeepsItsStackTrace) {
  EXPECT_THAT(Cut({{"a", ServerLog(300) + "  at read()\n  at main()\n"}}),
              AllOf(SizeIs(300), Contains(EndsWith("is bad\n  at read()\n  at main()"))));
}

TEST(Passages, AFunctionStandsAloneWithItsCommentAndUnderItsClass) {
  const std::string first = "class Oar:\n    \"\"\"Of ash, and long.\"\"\"";
  const std::string second =
      "# Hard.\n    @timed\n    def pull(self):\n        a = 1\n\n        return a";
  const std::string third = "LONGEST_OAR = 12  # In feet.";
  EXPECT_THAT(Cut({{"a.py", first + "\n\n    " + second + "\n\n" + third}}),
              ElementsAre(first, "class Oar:\n" + second, third));
}

TEST(Passages, KnowWhatTheCommonLanguagesDefine) {
  const auto defined = [](const std::string& code) {
    const Passages passages(DocumentOf({{"a.h", code}}));
    const std::vector<std::string_view> names = passages.Definitions(0);
    return std::vector<std::string>(names.begin(), names.end());
  };
  for (const char* code :
       {"async def pull(a):", "int Oar::pull(int a) const {", "pub fn pull<T>(a: T) {",
        "func (o *Oar) pull() {", "export const pull = () => {", "#define pull 3", "struct pull {",
        "  public void pull() {", "pull: int = 3"}) {
    EXPECT_THAT(defined(code), ElementsAre("pull")) << code;
  }
  for (const char* code :
       {"pull(3);", "  if (pull(a)) {", "return pull(a)", "  a = pull()", "oar.pull(a, {"}) {
    EXPECT_THAT(defined(code), ElementsAre()) << code;
  }
}

TEST(Passages, TheLanguageIsThatOfTheProse) {
  std::string german;
  while (german.size() < 2000)
    german += "Die Fähre fährt jeden Morgen über den Fluss, wenn das Wetter gut ist. ";
  const auto language = [](const std::string& text) {
    return Passages(DocumentOf({{"a", text}})).language();
  };
  EXPECT_EQ(language(german).code, "de");
  EXPECT_TRUE(language(Prose(4000) + german).multilingual);
  for (const std::string& text : {Prose(4000), StaffTable(), ServerLog(7), std::string()}) {
    EXPECT_FALSE(language(text).multilingual) << text.substr(0, 30);
  }
}

TEST(PassagesOfAnyText, AreInOrderInOneFileWithinTheLimitAndAtTheirLines) {
  constexpr std::array kPieces = {
      "\n",   "\n\n", " ",  "   ", "# ",     "```", "def f():", "a,b\n", "\"", "|",
      "word", ". ",   "海", "。",  "\u00a0", "\r",  "===",      "(",     "=",  "{"};
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    NamedTexts files = {{"a.py", ""}, {"b", ""}};
    for (auto& [path, text] : files) {
      for (uint32_t count = random() % 60; count > 0; --count) {
        const char* piece = kPieces[random() % kPieces.size()];
        for (uint32_t times = random() % 8 == 0 ? 600 : 1; times > 0; --times) text += piece;
      }
    }
    const std::shared_ptr<const Document> document = DocumentOf(files);
    const Passages passages(document);
    int64_t end = 0;
    for (int32_t i = 0; i < passages.size(); ++i) {
      const ByteRange range = passages[i].text;
      const ByteRange file = document->files()[passages[i].file].range;
      ASSERT_TRUE(std::max(end, file.begin) <= range.begin && range.begin < range.end &&
                  range.end <= file.end)
          << round;
      ASSERT_LE(range.end - range.begin, kMostPassageBytes) << round;
      ASSERT_TRUE(IsUtf8(passages.ForSearch(i))) << round;
      ASSERT_EQ(passages.Locate(i, range).first_line,
                1 + std::ranges::count(Slice(document->text(), {file.begin, range.begin}), '\n'))
          << round;
      passages.Definitions(i);
      end = range.end;
    }
  }
}

}  // namespace
}  // namespace longhaul::testing
