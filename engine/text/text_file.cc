#include "engine/text/text_file.h"

#include <fmt/format.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "engine/text/utf8.h"
#include "io/file.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

struct Signature {
  std::string_view bytes;
  std::string_view meaning;
};

// UTF-32LE comes before UTF-16LE, whose mark is a prefix of its own.
constexpr std::array<Signature, 4> kWideMarks = {{{{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
                                                  {{"\0\0\xFE\xFF", 4}, "UTF-32BE"},
                                                  {"\xFF\xFE", "UTF-16LE"},
                                                  {"\xFE\xFF", "UTF-16BE"}}};
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

constexpr std::array<Signature, 9> kBinaryFormats = {{
    {"%PDF-", "a PDF file"},
    {"PK\x03\x04", "a zip archive (as .docx, .odt and .epub files are)"},
    {"\xD0\xCF\x11\xE0", "a Microsoft Office file"},
    {"\x1F\x8B", "a gzip archive"},
    {"\x89PNG", "a PNG image"},
    {"\xFF\xD8\xFF", "a JPEG image"},
    {"GIF87a", "a GIF image"},
    {"GIF89a", "a GIF image"},
    {"\177ELF", "a compiled program"},
}};
constexpr std::string_view kHasNuls = "a binary file (it has NUL bytes)";
constexpr std::string_view kHasControls = "a binary file (it has many control codes)";

template <size_t N>
const Signature* FindSignature(const std::array<Signature, N>& table, std::string_view bytes) {
  for (const Signature& signature : table) {
    if (bytes.starts_with(signature.bytes)) return &signature;
  }
  return nullptr;
}

[[noreturn]] void RefuseBinary(std::string_view name, std::string_view kind) {
  throw Error(ErrorCode::kBadInput,
              fmt::format("{} is {}, not text; convert it to plain text first", name, kind));
}

class Converter {
 public:
  explicit Converter(std::string_view from)
      : handle_(iconv_open("UTF-8", std::string(from).c_str())) {
    if (reinterpret_cast<intptr_t>(handle_) == -1) {
      throw Error(ErrorCode::kIo, fmt::format("this system's iconv cannot read {}", from));
    }
  }
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  ~Converter() { iconv_close(handle_); }

  // Converts up to the first invalid sequence, and returns the count of bytes taken.
  size_t Append(std::string_view bytes, std::string& text) {
    char* in = const_cast<char*>(bytes.data());  // iconv doesn't write there.
    size_t in_left = bytes.size();
    for (bool full = true; full;) {
      char* out = buffer_.data();
      size_t out_left = buffer_.size();
      full = iconv(handle_, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) &&
             errno == E2BIG;
      text.append(buffer_.data(), out);
    }
    return bytes.size() - in_left;
  }

 private:
  iconv_t handle_;
  std::array<char, 16384> buffer_{};
};

// In most scripts UTF-16 shows itself by its spaces and line ends, whose high byte is zero.
std::optional<std::string_view> UnmarkedUtf16(std::string_view bytes) {
  std::array<size_t, 2> zeros{};
  for (size_t at = 0; at < bytes.size(); ++at) zeros[at % 2] += bytes[at] == '\0' ? 1 : 0;
  const auto [few, many] = std::minmax(zeros[0], zeros[1]);
  if (bytes.size() % 2 != 0 || many <= 8 * few || 20 * many < bytes.size()) return std::nullopt;
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

// A tenth of random bytes are control codes that text has no use for. Logs do have bells,
// backspaces and escapes, and an old file may end with one Ctrl-Z.
bool HasManyControls(std::string_view text) {
  const size_t controls = std::count_if(text.begin(), text.end(), [](uint8_t byte) {
    return byte < '\a' || (byte > '\r' && byte < ' ' && byte != 0x1B);
  });
  return controls > 1 && 50 * controls > text.size();
}

// Bytes that are not all UTF-8: either UTF-8 with strays, or Windows-1252 throughout.
DecodedText DecodeNarrow(std::string_view bytes, bool marked, std::string_view name) {
  if (HasManyControls(bytes)) RefuseBinary(name, kHasControls);
  size_t strays = 0;
  size_t characters = 0;  // Of more than one byte. Windows-1252 rarely makes these by chance.
  for (size_t at = 0; at < bytes.size(); ++at) {
    const std::string_view valid = bytes.substr(at, ValidUtf8Bytes(bytes.substr(at)));
    characters += std::count_if(valid.begin(), valid.end(), [](uint8_t b) { return b >= 0xC0; });
    at += valid.size();
    strays += at < bytes.size() ? 1 : 0;
  }
  // No Western language has this many accents. Other scripts' code pages would be read as nonsense.
  if (strays >= 16 && 3 * strays > bytes.size()) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is not UTF-8, UTF-16 or Windows-1252; convert it first, with "
                            "`iconv -f ITS_ENCODING -t UTF-8`",
                            name));
  }
  const bool mostly_utf8 = marked || 4 * characters >= strays;

  DecodedText decoded;
  Converter windows("WINDOWS-1252");
  for (size_t at = 0; at < bytes.size();) {
    if (mostly_utf8) {
      const size_t valid = ValidUtf8Bytes(bytes.substr(at));
      decoded.text += bytes.substr(at, valid);
      at += valid;
    }
    const std::string_view rest = bytes.substr(at, mostly_utf8 ? 1 : std::string_view::npos);
    const size_t taken = windows.Append(rest, decoded.text);
    at += taken;
    if (taken < rest.size()) {  // One of the five bytes that Windows-1252 leaves undefined.
      decoded.text += "\uFFFD";
      ++at;
    }
  }
  decoded.guess = mostly_utf8 ? "UTF-8 with stray Windows-1252 bytes" : "Windows-1252";
  return decoded;
}

DecodedText DecodeBytes(std::string bytes, std::string_view name) {
  if (const std::optional<std::string_view> kind = BinaryKind(bytes)) RefuseBinary(name, *kind);
  DecodedText decoded;
  if (const Signature* mark = FindSignature(kWideMarks, bytes)) {
    const size_t taken = Converter(mark->meaning).Append(bytes, decoded.text);
    if (taken < bytes.size()) {
      throw Error(ErrorCode::kBadInput,
                  fmt::format("{} is {} that is damaged or cut short at byte {}", name,
                              mark->meaning, taken));
    }
  } else if (bytes.find('\0') != std::string::npos) {
    decoded.guess = UnmarkedUtf16(bytes).value();
    const size_t taken = Converter(decoded.guess).Append(bytes, decoded.text);
    if (taken < bytes.size() || HasManyControls(decoded.text)) RefuseBinary(name, kHasNuls);
  } else if (!IsUtf8(bytes)) {
    decoded = DecodeNarrow(bytes, bytes.starts_with(kUtf8Mark), name);
  } else {
    decoded.text = std::move(bytes);
  }
  if (decoded.text.find('\0') != std::string::npos) RefuseBinary(name, kHasNuls);
  return decoded;
}

}  // namespace

std::optional<std::string_view> BinaryKind(std::string_view head) {
  if (const Signature* format = FindSignature(kBinaryFormats, head)) return format->meaning;
  if (head.find('\0') == std::string_view::npos) return std::nullopt;
  if (FindSignature(kWideMarks, head) != nullptr || UnmarkedUtf16(head)) return std::nullopt;
  return kHasNuls;
}

DecodedText DecodeText(std::string bytes, std::string_view name) {
  DecodedText decoded = DecodeBytes(std::move(bytes), name);
  size_t marks = 0;
  while (std::string_view{decoded.text}.substr(marks).starts_with(kUtf8Mark)) {
    marks += kUtf8Mark.size();
  }
  decoded.text.erase(0, marks);
  UnifyLineEnds(decoded.text);
  return decoded;
}

std::string DisplayName(const std::filesystem::path& path) {
  if (path == "-") return "standard input";
  std::string name = path.string();
  std::replace_if(
      name.begin(), name.end(), [](uint8_t byte) { return byte < ' '; }, '?');
  return TakeUtf8(name, /*at_end=*/true);
}

DecodedText LoadText(const std::filesystem::path& path) {
  // Opening /dev/stdin would fail on a socket, and would rewind a file.
  return DecodeText(path == "-" ? ReadToEnd(STDIN_FILENO, "standard input", kMostTextBytes)
                                : ReadFile(path, kMostTextBytes),
                    DisplayName(path));
}

}  // namespace longhaul
