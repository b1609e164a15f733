#include "engine/documents/encoding.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "engine/common/utf8.h"
#include "engine/documents/icu.h"

namespace longhaul {
namespace {

constexpr size_t kSampleBytes = 64 << 10;
// Of ICU's 100 points of confidence. It has no model of Estonian, Icelandic or a list of names, and
// often puts such text in Windows-1252 a few points behind Windows-1250.
constexpr int32_t kClearLead = 20;

bool IsAscii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

// The characters of the bytes from 0x80 on.
std::array<std::string, 128> UpperHalfOfWindows1252() {
  std::array<std::string, 128> characters;
  for (size_t i = 0; i < characters.size(); ++i) {
    characters[i] = ToUtf8(std::string(1, static_cast<char>(0x80 + i)), "windows-1252").text;
    // ICU gives control codes for the undefined ones.
    if (CharAt(characters[i], 0) < 0xA0) characters[i] = "\uFFFD";
  }
  return characters;
}

// The lines that aren't ASCII, lest code outvote the few words that tell.
std::string Sample(std::string_view bytes) {
  std::string sample;
  while (!bytes.empty() && sample.size() < kSampleBytes) {
    const std::string_view line = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
    bytes.remove_prefix(line.size());
    const size_t first = std::ranges::find_if_not(line, IsAscii) - line.begin();
    if (first == line.size()) continue;
    sample += line.substr(line.rfind(' ', first) + 1, kSampleBytes);
  }
  return sample;
}

}  // namespace

std::optional<std::string> MarkedEncoding(std::string_view bytes) {
  const std::string head(bytes.substr(0, 4));
  IcuStatus status;
  const char* found = ucnv_detectUnicodeSignature(head.data(), static_cast<int32_t>(head.size()),
                                                  nullptr, status.get());
  status.Check();
  // It knows others, such as UTF-7's "+/v8", with which plain text may start.
  std::string name = found != nullptr ? found : "";
  if (name.starts_with("UTF-16") || name.starts_with("UTF-32")) return name;
  return std::nullopt;
}

std::optional<std::string> DetectEncoding(std::string_view bytes) {
  const std::string sample = Sample(bytes);
  IcuStatus status;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(status.get()));
  ucsdet_enableInputFilter(detector.getAlias(), 1);  // Passes over HTML and XML tags.
  ucsdet_setText(detector.getAlias(), sample.data(), static_cast<int32_t>(sample.size()),
                 status.get());
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, status.get());
  if (*status.get() == U_INVALID_CHAR_FOUND) return std::nullopt;  // Nothing matches.
  status.Check();

  std::optional<std::string> best;
  int32_t lead = 0;
  for (const UCharsetMatch* match : std::span(matches, count)) {  // The likeliest is first.
    const std::string_view name = ucsdet_getName(match, status.get());
    const int32_t confidence = ucsdet_getConfidence(match, status.get());
    if (name == "UTF-8") return std::nullopt;  // Chance doesn't make so much of it valid.
    if (name == "ISO-8859-1" || name == "windows-1252") {
      lead -= confidence;
    } else if (!best && !name.starts_with("IBM")) {  // EBCDIC, which it sees in short ASCII.
      best = name;
      lead += confidence;
    }
  }
  return lead >= kClearLead ? best : std::nullopt;
}

Converted ToUtf8(std::string_view bytes, const std::string& encoding) {
  IcuStatus status;
  const icu::LocalUConverterPointer from(ucnv_open(encoding.c_str(), status.get()));
  const icu::LocalUConverterPointer to(ucnv_open("UTF-8", status.get()));
  ucnv_setToUCallBack(from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                      status.get());
  status.Check();

  // In pieces, so that the whole is never held as UTF-16 too.
  Converted converted;
  std::array<UChar, 4096> pivot{};
  std::array<char, 16384> buffer{};
  UChar* pivot_in = pivot.data();
  UChar* pivot_out = pivot.data();
  const char* in = bytes.data();
  UErrorCode code = U_BUFFER_OVERFLOW_ERROR;
  while (code == U_BUFFER_OVERFLOW_ERROR) {
    code = U_ZERO_ERROR;
    char* out = buffer.data();
    ucnv_convertEx(to.getAlias(), from.getAlias(), &out, buffer.data() + buffer.size(), &in,
                   bytes.data() + bytes.size(), pivot.data(), &pivot_in, &pivot_out,
                   pivot.data() + pivot.size(), /*reset=*/0, /*flush=*/1, &code);
    converted.text.append(buffer.data(), out);
  }
  if (code > U_ZERO_ERROR) {
    auto bad_bytes = std::numeric_limits<int8_t>::max();
    ucnv_getInvalidChars(from.getAlias(), buffer.data(), &bad_bytes, status.get());
    status.Check();
    converted.bad_byte = in - bytes.data() - bad_bytes;
  }
  return converted;
}

std::string FromWindows1252(std::string_view bytes, bool keep_utf8) {
  static const std::array<std::string, 128> kUpperHalf = UpperHalfOfWindows1252();
  std::string text;
  while (true) {
    const size_t kept = keep_utf8 ? ValidUtf8Bytes(bytes)
                                  : std::ranges::find_if_not(bytes, IsAscii) - bytes.begin();
    text += bytes.substr(0, kept);
    if (kept == bytes.size()) return text;
    text += kUpperHalf[static_cast<uint8_t>(bytes[kept]) - 0x80];
    bytes.remove_prefix(kept + 1);
  }
}

}  // namespace longhaul
