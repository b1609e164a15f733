#include "engine/tokenizer/bpe.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <span>
#include <string>

#include "engine/common/utf8.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

// Together they bound the memory of remembered words, in a text where nothing repeats.
constexpr size_t kMaxRememberedBytes = 64;
constexpr size_t kMaxRememberedTokens = 1 << 19;
constexpr int64_t kSpareTokens = 16;

}  // namespace

Bpe::Bpe(const Vocabulary& vocabulary, const StringList& merges, BpeOptions options)
    : options_(options), merges_(std::bit_ceil(merges.size() * 3 / 4 + 2)) {
  byte_ids_.fill(kNone);
  for (int byte = 0; byte < 256; ++byte) {
    if (options.byte_level) {
      const std::string token = SpellBytes(std::string(1, static_cast<char>(byte)));
      byte_ids_[byte] = vocabulary.FindPlain(token).value_or(kNone);
    } else if (options.byte_fallback) {
      byte_ids_[byte] = vocabulary.Find(FallbackToken(byte)).value_or(kNone);
    }
  }
  // A character that is dropped would bring its neighbours together across a cut.
  can_cut_ = !options.byte_level && !options.ignore_merges &&
             std::find(byte_ids_.begin(), byte_ids_.end(), kNone) == byte_ids_.end();

  std::string joined;
  for (size_t i = 0; i + 1 < merges.size(); i += 2) {
    const std::string_view left = merges[i];
    const std::string_view right = merges[i + 1];
    const auto id_of = [&](std::string_view token) {
      const std::optional<int32_t> id = vocabulary.Find(token);
      if (id && !token.empty()) return *id;
      throw Error(ErrorCode::kBadInput,
                  fmt::format(R"(the merge of "{}" and "{}" needs "{}", which is not a token)",
                              left, right, token));
    };
    const Merge merge{id_of(left), id_of(right), static_cast<int32_t>(i / 2),
                      id_of(joined.assign(left).append(right))};
    if (vocabulary.traits(merge.result).control) continue;
    merges_[Probe(merge.left, merge.right)] = merge;
    joins_.set(JoinIndex(left.back(), right[CharBytes(right[0]) - 1]));
    if (FallbackByte(left) || FallbackByte(right)) can_cut_ = false;
  }
}

size_t Bpe::Probe(int32_t left, int32_t right) const {
  const uint64_t key = static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
  const size_t mask = merges_.size() - 1;
  size_t at = (key * 0x9E3779B97F4A7C15) >> std::countl_zero(mask);  // Fibonacci hashing.
  while (merges_[at].left != kNone && (merges_[at].left != left || merges_[at].right != right)) {
    at = (at + 1) & mask;
  }
  return at;
}

size_t Bpe::JoinIndex(char left, char right) {
  return static_cast<uint8_t>(left) * 256 + static_cast<uint8_t>(right);
}

WordEncoder::WordEncoder(const Vocabulary& vocabulary, const Bpe& bpe, int64_t bytes, Encoding& out)
    : vocabulary_(vocabulary),
      bpe_(bpe),
      most_tokens_(bytes + std::min<int64_t>(4 * bytes, 1 << 20)),
      out_(out) {
  Reserve(bytes / 3);  // Prose has about four bytes a token.
}

void WordEncoder::Reserve(int64_t tokens) {
  out_.ids.reserve(tokens + kSpareTokens);
  out_.starts.reserve(tokens + kSpareTokens);
}

// The lists grow once, to the most that they could need. Doubling could take three times that.
void WordEncoder::Emit(int32_t id, int64_t start) {
  if (out_.ids.size() + kSpareTokens >= out_.ids.capacity()) {
    if (std::ssize(out_.ids) >= most_tokens_) {
      throw Error(ErrorCode::kBadInput,
                  "the text has more tokens than bytes, which is past the limit for one so long");
    }
    Reserve(most_tokens_);
  }
  out_.ids.push_back(id);
  out_.starts.push_back(static_cast<uint32_t>(start));
}

void WordEncoder::Encode(std::string_view word, int64_t offset) {
  if (word.empty()) return;
  size_t begin = 0;
  if (bpe_.can_cut_) {
    for (size_t at = CharBytes(word[0]); at < word.size();) {
      const size_t next = at + CharBytes(word[at]);
      if (!bpe_.joins_[Bpe::JoinIndex(word[at - 1], word[next - 1])]) {
        EncodePiece(word.substr(begin, at - begin), offset + begin);
        begin = at;
      }
      at = next;
    }
  }
  EncodePiece(word.substr(begin), offset + begin);
}

void WordEncoder::EncodePiece(std::string_view piece, int64_t offset) {
  if (piece.size() > kMaxRememberedBytes) return EncodeLongPiece(piece, offset);
  if (tokens_.size() + words_.size() > kMaxRememberedTokens) {
    words_ = {};
    remembered_.clear();
    tokens_.clear();
  }
  const auto [index, is_new] = words_.Insert(piece);
  if (is_new) {
    const auto dropped_bytes = static_cast<uint16_t>(Tokenize(piece));
    remembered_.push_back({static_cast<uint32_t>(tokens_.size()),
                           static_cast<uint16_t>(symbols_.size()), dropped_bytes});
    for (const Symbol& symbol : symbols_) tokens_.push_back(symbol.token);
  }
  const Remembered word = remembered_[index];
  for (const Token& token : std::span(tokens_).subspan(word.first, word.count)) {
    Emit(token.id, offset + token.start);
  }
  out_.dropped_bytes += word.dropped_bytes;
}

// Merging takes about 40 bytes for each of a word's, so it is done in a window that moves. A word
// can be cut wherever two of its tokens meet. For the window's end to move such a place, merges
// would have to depend on each other all the way back through the margin.
void WordEncoder::EncodeLongPiece(std::string_view piece, int64_t offset) {
  constexpr size_t kWindowBytes = 64 << 10;
  constexpr size_t kMarginBytes = 8 << 10;
  while (!piece.empty()) {
    size_t end = std::min(piece.size(), kWindowBytes);
    while (end < piece.size() && IsContinuation(piece[end])) --end;
    const int64_t dropped_bytes = Tokenize(piece.substr(0, end));
    const size_t sure = end < piece.size() ? end - kMarginBytes : end;
    for (const Symbol& symbol : symbols_) {
      const auto start = static_cast<size_t>(symbol.token.start);
      if (start >= sure && (bpe_.options_.byte_level || !IsContinuation(piece[start]))) {
        end = start;
        break;
      }
      Emit(symbol.token.id, offset + symbol.token.start);
    }
    if (dropped_bytes > 0) out_.dropped_bytes += SplitIntoSymbols(piece.substr(0, end));
    piece.remove_prefix(end);
    offset += static_cast<int64_t>(end);
  }
}

int64_t WordEncoder::Tokenize(std::string_view piece) {
  symbols_.clear();
  if (bpe_.options_.ignore_merges) {
    const std::optional<int32_t> id = bpe_.options_.byte_level
                                          ? vocabulary_.FindPlain(SpellBytes(piece))
                                          : vocabulary_.FindPlain(piece);
    if (id) {
      AddSymbol(*id, 0);
      return 0;
    }
  }
  const int64_t dropped_bytes = SplitIntoSymbols(piece);
  MergeSymbols();
  return dropped_bytes;
}

void WordEncoder::AddSymbol(int32_t id, size_t start) {
  const auto index = static_cast<int32_t>(symbols_.size());
  symbols_.push_back({{id, static_cast<int32_t>(start)}, index - 1, index + 1});
}

int64_t WordEncoder::SplitIntoSymbols(std::string_view piece) {
  const BpeOptions& options = bpe_.options_;
  const auto byte_id = [&](char byte) { return bpe_.byte_ids_[static_cast<uint8_t>(byte)]; };
  int64_t dropped_bytes = 0;
  size_t unknown_end = std::string_view::npos;
  for (size_t at = 0; at < piece.size();) {
    const std::string_view unit = piece.substr(at, options.byte_level ? 1 : CharBytes(piece[at]));
    const std::optional<int32_t> id =
        options.byte_level ? std::nullopt : vocabulary_.FindPlain(unit);
    if (id) {
      AddSymbol(*id, at);
    } else if (std::all_of(unit.begin(), unit.end(),
                           [&](char byte) { return byte_id(byte) != Bpe::kNone; })) {
      for (size_t i = 0; i < unit.size(); ++i) AddSymbol(byte_id(unit[i]), at + i);
    } else {
      dropped_bytes += static_cast<int64_t>(unit.size());
      const bool fused = options.fuse_unknown && unknown_end == at;
      if (options.unknown && !fused) AddSymbol(*options.unknown, at);
      unknown_end = at + unit.size();
    }
    at += unit.size();
  }
  return dropped_bytes;
}

void WordEncoder::MergeSymbols() {
  const auto count = static_cast<int32_t>(symbols_.size());
  const auto merge_at = [&](int32_t left) -> const Bpe::Merge* {
    if (left < 0) return nullptr;
    const Symbol& symbol = symbols_[left];
    if (symbol.token.id == Bpe::kNone || symbol.next == count) return nullptr;
    const Bpe::Merge& merge =
        bpe_.merges_[bpe_.Probe(symbol.token.id, symbols_[symbol.next].token.id)];
    return merge.left == Bpe::kNone ? nullptr : &merge;
  };
  const auto offer = [&](int32_t left) {
    if (const Bpe::Merge* merge = merge_at(left)) {
      heap_.push_back(static_cast<uint64_t>(merge->rank) << 32 | static_cast<uint32_t>(left));
      std::push_heap(heap_.begin(), heap_.end(), std::greater<>());
    }
  };

  for (int32_t left = 0; left < count; ++left) offer(left);
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater<>());
    const auto rank = static_cast<int32_t>(heap_.back() >> 32);
    const auto left = static_cast<int32_t>(heap_.back());
    heap_.pop_back();
    const Bpe::Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // A neighbour merged first.
    Symbol& kept = symbols_[left];
    Symbol& absorbed = symbols_[kept.next];
    kept.token.id = merge->result;
    kept.next = absorbed.next;
    absorbed.token.id = Bpe::kNone;
    if (kept.next < count) symbols_[kept.next].previous = left;
    offer(kept.previous);
    offer(left);
  }
  std::erase_if(symbols_, [](const Symbol& symbol) { return symbol.token.id == Bpe::kNone; });
}

}  // namespace longhaul
