#include "io/file.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <thread>

#include "io/checksum.h"
#include "io/json.h"
#include "io/units.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace longhaul::testing {
namespace {

namespace fs = std::filesystem;

std::span<const std::byte> Bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

TEST(ReadFile, ReadsAPipeToItsEnd) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const File reader(ends[0], "pipe");
  const std::string text(100'000, 'x');
  const std::jthread writer([&] {
    const File closer(ends[1], "pipe");
    EXPECT_EQ(write(ends[1], text.data(), text.size()), std::ssize(text));
  });
  EXPECT_EQ(ReadFile("/proc/self/fd/" + std::to_string(ends[0])), text);
}

TEST(ReadFile, NamesAMissingFileAndAFolder) {
  const TempDir dir;
  EXPECT_THAT([&] { ReadFile(dir / "gone"); }, Fails(ErrorCode::kBadInput, "gone", "No such file"));
  EXPECT_THAT([&] { ReadFile(dir.path()); }, Fails(ErrorCode::kBadInput, "Is a directory"));
}

TEST(WriteFileAtomically, ReplacesTheFileUnderAnOpenReader) {
  const TempDir dir;
  WriteFileAtomically(dir / "a/b/note", "old");
  const File reader = File::OpenToRead(dir / "a/b/note");
  WriteFileAtomically(dir / "a/b/note", "newer");
  EXPECT_EQ(reader.Size(), 3);
  EXPECT_EQ(Slurp(dir / "a/b/note"), "newer");
}

TEST(WriteFileAtomically, LeavesNothingBehindWhenItFails) {
  const TempDir dir;
  dir.Write("taken/inside", "");
  EXPECT_THAT([&] { WriteFileAtomically(dir / "taken", "x"); },
              Fails(ErrorCode::kBadInput, "taken"));
  EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 1);
}

TEST(File, KeepsWhatIsThereAndReadsExactly) {
  const TempDir dir;
  File file = File::OpenToUpdate(dir.Write("f", "abcdef"));
  file.WriteAt(2, Bytes("XY"));
  file.Truncate(5);
  std::string read(4, '\0');
  file.ReadAt(1, std::as_writable_bytes(std::span(read)));
  EXPECT_EQ(read, "bXYe");
  EXPECT_THAT([&] { file.ReadAt(2, std::as_writable_bytes(std::span(read))); },
              Fails(ErrorCode::kIo, "ends before byte 6"));
}

TEST(File, AFullDiskDoesNotFit) {
  EXPECT_EQ(FileError(ENOSPC, "write", "f").code(), ErrorCode::kDoesNotFit);
  EXPECT_EQ(FileError(EDQUOT, "write", "f").code(), ErrorCode::kDoesNotFit);
  EXPECT_EQ(FileError(EIO, "write", "f").code(), ErrorCode::kIo);
}

TEST(File, ALockMovesWithTheFileAndEndsWithIt) {
  const TempDir dir;
  File rival = File::OpenToUpdate(dir / "lock");
  {
    File first = File::OpenToUpdate(dir / "lock");
    ASSERT_TRUE(first.TryLock());
    const File moved = std::move(first);
    EXPECT_FALSE(rival.TryLock());
  }
  EXPECT_TRUE(rival.TryLock());
}

TEST(File, WhatIsCreatedIsPrivate) {
  const TempDir dir;
  CreatePrivateDirectories(dir / "a/b/");
  File::OpenToUpdate(dir / "a/b/f");
  EXPECT_EQ(fs::status(dir / "a").permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(dir / "a/b").permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(dir / "a/b/f").permissions(), fs::perms(0600));
  EXPECT_THAT([&] { CreatePrivateDirectories(dir / "a/b/f"); },
              Fails(ErrorCode::kBadInput, "a/b/f", "Not a directory"));
}

TEST(Checksum, IsXxh3AndDependsOnTheSeed) {
  EXPECT_EQ(Checksum({}), 0x2D06800538D394C2U);
  EXPECT_NE(Checksum(Bytes("block")), Checksum(Bytes("clock")));
  EXPECT_NE(Checksum(Bytes("block"), 1), Checksum(Bytes("block"), 2));
}

TEST(FormatBytes, RoundsIntoTheRightUnit) {
  EXPECT_EQ(FormatBytes(0), "0 B");
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(-1536), "-1.5 KiB");
  EXPECT_EQ(FormatBytes(102'399), "100 KiB");
  EXPECT_EQ(FormatBytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(FormatBytes(312 << 20), "312 MiB");
  EXPECT_EQ(FormatBytes(15'676'630'630), "14.6 GiB");
  EXPECT_EQ(FormatBytes(std::numeric_limits<int64_t>::min()), "-8.0 EiB");
}

TEST(Json, KeepsKeyOrderAndSkipsAByteOrderMark) {
  EXPECT_EQ(ParseJson("\xEF\xBB\xBF{\"b\": 1,\r\n\"a\": 2}", "c.json").dump(), R"({"b":1,"a":2})");
}

TEST(Json, ErrorsNameTheFileAndThePlace) {
  const auto parsing = [](std::string_view text) { return [text] { ParseJson(text, "c.json"); }; };
  constexpr ErrorCode kBad = ErrorCode::kBadInput;
  EXPECT_THAT(parsing("{\n  \"a\": ?}"), Fails(kBad, "c.json", "line 2, column 8"));
  EXPECT_THAT(parsing(""), Fails(kBad, "c.json", "line 1, column 1", "end of input"));
  EXPECT_THAT(parsing("[1e999]"), Fails(kBad, "c.json", "overflow"));
  EXPECT_THAT(parsing("\"\xFF\""), Fails(kBad, "c.json", "UTF-8"));
  EXPECT_THAT(parsing(std::string_view("{}\0junk", 7)), Fails(kBad, "c.json", "NUL"));
  EXPECT_THAT(parsing("version https://git-lfs.github.com/spec/v1\noid sha256:0"),
              Fails(kBad, "c.json", "Git LFS pointer"));
}

TEST(Json, TakesPythonsNumbersThatAreNotFinite) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const char* text = R"({"z": [Infinity,-Infinity], "NaN": NaN, "a": "\" Infinity"})";
  const auto expect_values = [&](const auto& json) {
    EXPECT_EQ(json["z"][0], kInfinity);
    EXPECT_EQ(json["z"][1], -kInfinity);
    EXPECT_TRUE(std::isnan(json["NaN"].template get<double>()));
    EXPECT_EQ(json["a"], "\" Infinity");
  };
  expect_values(ParseJson(text, "c.json"));
  expect_values(ParseUnorderedJson(text, "c.json"));
  EXPECT_EQ(ParseJson("Infinity", "c.json"), kInfinity);

  for (const auto& [bad, place] : {std::pair("[NaN, Infinity, ?, NaN]", "column 17"),
                                   {"[NaN, {NaN: 1}]", "column 8"},
                                   {"[NaNs]", "column 5"},
                                   {"[NaN", "column 5"},
                                   {"[Inf]", "column 2"}}) {
    EXPECT_THAT([text = bad] { ParseJson(text, "c.json"); }, Fails(ErrorCode::kBadInput, place));
  }
}

TEST(Json, DeepNestingIsRefusedButBracketsInStringsAreText) {
  const std::string brackets(100'000, '[');
  EXPECT_THAT([&] { ParseJson(brackets + std::string(100'000, ']'), "deep"); },
              Fails(ErrorCode::kBadInput, "deep", "nested"));
  EXPECT_EQ(ParseJson("\"\\\"" + brackets + "\"", "text").get<std::string>(), "\"" + brackets);
}

TEST(Limits, AnEndlessFileIsRefused) {
  EXPECT_THAT([] { ReadFile("/dev/zero"); },
              testing::Fails(ErrorCode::kBadInput, "/dev/zero is larger than 16.0 MiB"));
}

TEST(Limits, AnOrderedObjectTooLargeToParseQuicklyIsRefused) {
  std::string text = "{";
  for (int i = 0; i < 30'000; ++i) text += "\"" + std::to_string(i) + "\":0,";
  text.back() = '}';
  EXPECT_THAT([&] { ParseJson(text, "big"); },
              testing::Fails(ErrorCode::kBadInput, "too many members"));
  EXPECT_EQ(ParseUnorderedJson(text, "big").size(), 30'000);
}

}  // namespace
}  // namespace longhaul::testing
