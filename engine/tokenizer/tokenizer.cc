#include "engine/tokenizer/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/common/utf8.h"
#include "engine/tokenizer/tokenizer_spec.h"
#include "io/file.h"
#include "io/lfs_pointer.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// A part of a text, and its offset there.
struct Piece {
  std::string_view text;
  int64_t offset = 0;
  bool starts_input = false;

  int64_t size() const { return std::ssize(text); }
  Piece Slice(int64_t begin, int64_t end) const {
    return {text.substr(begin, end - begin), offset + begin, starts_input && begin == 0};
  }
};

// One call's pass down the pipeline. Each stage cuts a piece and hands the parts to the next. A
// stage that edits its piece maps the starts of the resulting tokens back when they return.
class Encoder {
 public:
  Encoder(const TokenizerSpec& spec, std::span<const ByteRange> literal, int64_t bytes,
          Encoding& out)
      : spec_(spec), literal_(literal), out_(out), words_(spec.vocabulary, spec.bpe, bytes, out) {
    for (const PreTokenizerStep& step : spec.pre_tokenizer) {
      matchers_.emplace_back();
      if (const auto* split = std::get_if<SplitStep>(&step)) matchers_.back().emplace(split->regex);
    }
  }

  void Encode(std::string_view text) {
    SplitAtAdded(
        spec_.raw_tokens, {text, 0, true}, [&](ByteRange range) { return !IsLiteral(range); },
        [&](Piece gap) { Normalize(gap); });
  }

 private:
  bool IsLiteral(ByteRange range) const {
    auto other = std::partition_point(literal_.begin(), literal_.end(),
                                      [&](ByteRange r) { return r.end <= range.begin; });
    while (other != literal_.end() && other->begin == other->end) ++other;
    return other != literal_.end() && other->begin < range.end;
  }

  template <typename OnGap>
  void SplitAtAdded(const AddedTokens& tokens, Piece piece, const AddedTokens::ControlFilter& allow,
                    OnGap on_gap) {
    int64_t done = 0;
    while (const std::optional<AddedTokens::Match> match = tokens.Find(piece.text, done, allow)) {
      if (match->range.begin > done) on_gap(piece.Slice(done, match->range.begin));
      words_.Emit(match->id, piece.offset + match->range.begin);
      done = match->range.end;
    }
    if (done < piece.size()) on_gap(piece.Slice(done, piece.size()));
  }

  template <typename Body>
  void WithinEdited(const EditedText& edited, Piece source, Body body) {
    const size_t first = out_.starts.size();
    body(Piece{edited.text(), 0, source.starts_input});
    const std::span<uint32_t> starts = std::span(out_.starts).subspan(first);
    edited.MapBack(starts);
    for (uint32_t& start : starts) start += source.offset;
  }

  void Normalize(Piece piece) {
    const EditedText edited = spec_.Normalize(piece.text);
    const auto allow = [&](ByteRange range) {
      std::array ends = {static_cast<uint32_t>(range.begin), static_cast<uint32_t>(range.end)};
      edited.MapBack(ends);
      // Normalised, "</s>" is "▁</s>", and that space may be the last of a user's text.
      if (ends[1] - ends[0] > 1 && piece.text[ends[0]] == ' ') ++ends[0];
      return !IsLiteral({piece.offset + ends[0], piece.offset + std::max(ends[1], ends[0] + 1)});
    };
    WithinEdited(edited, piece, [&](Piece normalized) {
      SplitAtAdded(spec_.normalized_tokens, normalized, allow,
                   [&](Piece gap) { PreTokenize(0, gap); });
    });
  }

  void PreTokenize(size_t step, Piece piece) {
    if (step == spec_.pre_tokenizer.size()) {
      words_.Encode(piece.text, piece.offset);
    } else if (const auto* split = std::get_if<SplitStep>(&spec_.pre_tokenizer[step])) {
      Split(*split, step, piece);
    } else {
      MarkSpaces(std::get<MarkSpacesStep>(spec_.pre_tokenizer[step]), step, piece);
    }
  }

  void Split(const SplitStep& split, size_t step, Piece piece) {
    for (int64_t done = 0; done < piece.size();) {
      ByteRange match =
          matchers_[step]->Find(piece.text, done).value_or(ByteRange{piece.size(), piece.size()});
      if (split.join_gaps) {
        match.begin = done;
      } else if (split.drop_gaps) {
        out_.dropped_bytes += match.begin - done;
      } else if (match.begin > done) {
        PreTokenize(step + 1, piece.Slice(done, match.begin));
      }
      if (match.end > match.begin) PreTokenize(step + 1, piece.Slice(match.begin, match.end));
      done = match.end;
    }
  }

  void MarkSpaces(const MarkSpacesStep& marks, size_t step, Piece piece) {
    using Prepend = MarkSpacesStep::Prepend;
    EditedText edited(piece.text);
    if (marks.marker != " ") edited.ReplaceAll(" ", marks.marker);
    const bool prepend = marks.prepend == Prepend::kAlways ||
                         (marks.prepend == Prepend::kFirst && piece.starts_input);
    if (prepend && !edited.text().starts_with(marks.marker)) edited.Prepend(marks.marker);
    WithinEdited(edited, piece, [&](Piece marked) {
      for (int64_t begin = 0; begin < marked.size();) {
        const size_t next =
            marks.split ? marked.text.find(marks.marker, begin + 1) : std::string_view::npos;
        const auto end = static_cast<int64_t>(std::min(next, marked.text.size()));
        PreTokenize(step + 1, marked.Slice(begin, end));
        begin = end;
      }
    });
  }

  const TokenizerSpec& spec_;
  std::span<const ByteRange> literal_;
  Encoding& out_;
  WordEncoder words_;
  std::vector<std::optional<Regex::Matcher>> matchers_;  // By step.
};

void Add(std::span<const int32_t> ids, size_t place, int64_t start, Encoding& encoding) {
  const auto at = static_cast<int64_t>(place);
  encoding.ids.insert(encoding.ids.begin() + at, ids.begin(), ids.end());
  encoding.starts.insert(encoding.starts.begin() + at, ids.size(), start);
}

}  // namespace

Tokenizer::Tokenizer(std::unique_ptr<const TokenizerSpec> spec) : spec_(std::move(spec)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokenizer Tokenizer::FromJson(std::string_view json, std::string_view name) {
  RejectLfsPointer(json, name);
  try {
    return Tokenizer(std::make_unique<const TokenizerSpec>(TokenizerSpec::Parse(json)));
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", name, error.what()));
  }
}

Encoding Tokenizer::EncodeText(std::string_view text) const {
  RequireUtf8(text, "the text");
  Encoding encoding = EncodeBare(text);
  Add(spec_->prefix_ids, 0, 0, encoding);
  Add(spec_->suffix_ids, encoding.ids.size(), std::ssize(text), encoding);
  return encoding;
}

Encoding Tokenizer::EncodeRendered(std::string_view text) const {
  Encoding encoding = EncodePrompt(text, {});
  const std::vector<int32_t>& prefix = spec_->prefix_ids;
  if (std::ranges::mismatch(prefix, encoding.ids).in1 != prefix.end()) Add(prefix, 0, 0, encoding);
  Add(spec_->suffix_ids, encoding.ids.size(), std::ssize(text), encoding);
  return encoding;
}

Encoding Tokenizer::EncodePrompt(std::string_view rendered,
                                 std::span<const ByteRange> literal) const {
  // Normalising may make it three times as long, and its offsets have 32 bits.
  constexpr size_t kMostBytes = size_t{1280} << 20;
  if (rendered.size() > kMostBytes) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("the prompt has {} bytes; the limit is 1.25 GiB", rendered.size()));
  }
  RequireUtf8(rendered, "the prompt");
  Encoding encoding;
  Encoder(*spec_, literal, std::ssize(rendered), encoding).Encode(rendered);
  return encoding;
}

std::string Tokenizer::Decode(std::span<const int32_t> ids) const {
  std::string bytes;
  for (const int32_t id : ids) bytes += TokenBytes(id);
  if (strips_leading_space() && bytes.starts_with(' ')) bytes.erase(0, 1);
  return TakeUtf8(bytes, /*at_end=*/true);
}

std::string Tokenizer::TokenBytes(int32_t id) const {
  const DecoderSpec& decoder = spec_->decoder;
  const auto normalized = spec_->normalized_spellings.find(id);
  const std::string_view token = normalized == spec_->normalized_spellings.end()
                                     ? spec_->vocabulary.token(id)
                                     : normalized->second;
  if (decoder.byte_level) return UnspellBytes(token).value_or(std::string(token));
  if (const std::optional<uint8_t> byte = FallbackByte(token); byte && decoder.byte_fallback) {
    return {static_cast<char>(*byte)};
  }
  EditedText edited(token);
  if (!decoder.space_marker.empty()) edited.ReplaceAll(decoder.space_marker, " ");
  return std::string(edited.text());
}

int64_t Tokenizer::size() const { return spec_->vocabulary.size(); }

std::optional<int32_t> Tokenizer::Find(std::string_view token) const {
  return spec_->vocabulary.Find(token);
}

bool Tokenizer::IsControl(int32_t id) const { return spec_->vocabulary.traits(id).control; }
bool Tokenizer::IsSpecial(int32_t id) const { return spec_->vocabulary.traits(id).special; }
bool Tokenizer::strips_leading_space() const { return spec_->decoder.strip_leading_space; }

}  // namespace longhaul
