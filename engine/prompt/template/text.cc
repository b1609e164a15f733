#include "engine/prompt/template/text.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace longhaul::jinja {

struct Text::Buffer {
  const char* data = nullptr;  // Of `storage`, or borrowed.
  std::string storage;
  std::vector<ByteRange> literal;
  std::optional<Reservation> memory;  // Set in the buffers that may be appended to.

  void MarkLiteral(int64_t begin, int64_t end) {
    if (!literal.empty() && literal.back().end == begin) {
      literal.back().end = end;
      return;
    }
    memory->Grow(2 * sizeof(ByteRange));
    literal.push_back({begin, end});
  }
};

Text::Text(std::string own_bytes) : buffer_(std::make_shared<Buffer>()) {
  buffer_->storage = std::move(own_bytes);
  buffer_->data = buffer_->storage.data();
  view_ = buffer_->storage;
}

Text Text::Content(std::string_view content) {
  Text text;
  text.view_ = content;
  text.buffer_ = std::make_shared<Buffer>();
  text.buffer_->data = content.data();
  text.buffer_->literal = {{0, text.size()}};
  return text;
}

int64_t Text::offset() const { return view_.data() - buffer_->data; }

Text Text::Sub(int64_t begin, int64_t end) const {
  if (begin >= end) return {};
  Text part = *this;
  part.view_ = view_.substr(begin, end - begin);
  return part;
}

std::vector<ByteRange> Text::LiteralRanges() const {
  std::vector<ByteRange> ranges;
  if (empty()) return ranges;
  const std::vector<ByteRange>& all = buffer_->literal;
  const int64_t base = offset();
  auto it = std::partition_point(all.begin(), all.end(),
                                 [&](const ByteRange& range) { return range.end <= base; });
  for (; it != all.end() && it->begin < base + size(); ++it) {
    ranges.push_back({std::max<int64_t>(it->begin - base, 0), std::min(it->end - base, size())});
  }
  return ranges;
}

void Text::MakeRoom(int64_t bytes, Budget& budget) {
  if (buffer_ && buffer_->memory) {
    const int64_t used = std::ssize(buffer_->storage);
    const auto capacity = static_cast<int64_t>(buffer_->storage.capacity());
    if (offset() + size() == used && used + bytes <= capacity) return;
  }
  const int64_t capacity = (size() + bytes) * 3 / 2 + 32;
  Text roomy;
  roomy.buffer_ = std::make_shared<Buffer>();
  roomy.buffer_->memory.emplace(budget).Grow(capacity + int64_t{sizeof(Buffer)});
  roomy.buffer_->storage.reserve(capacity);
  roomy.buffer_->data = roomy.buffer_->storage.data();
  roomy.view_ = roomy.buffer_->storage;
  roomy.Write(view_, LiteralRanges(), budget);
  *this = std::move(roomy);
}

void Text::Write(std::string_view bytes, const std::vector<ByteRange>& literal, Budget& budget) {
  budget.Scan(std::ssize(bytes) + 32 * std::ssize(literal));
  const int64_t base = std::ssize(buffer_->storage);
  for (const ByteRange& range : literal) buffer_->MarkLiteral(base + range.begin, base + range.end);
  buffer_->storage.append(bytes);
  view_ = {view_.data(), view_.size() + bytes.size()};
}

void Text::Append(const Text& tail, Budget& budget) {
  if (tail.empty()) return;
  if (empty()) {
    *this = tail;
    return;
  }
  MakeRoom(tail.size(), budget);
  Write(tail.view(), tail.LiteralRanges(), budget);
}

void Text::Append(std::string_view bytes, Budget& budget, bool literal) {
  if (bytes.empty()) return;
  MakeRoom(std::ssize(bytes), budget);
  Write(bytes, {}, budget);
  const int64_t end = offset() + size();
  if (literal) buffer_->MarkLiteral(end - std::ssize(bytes), end);
}

std::string Text::Release() && {
  if (buffer_.use_count() == 1 && buffer_->memory && buffer_->storage.size() == view_.size()) {
    return std::move(buffer_->storage);
  }
  return std::string(view_);
}

}  // namespace longhaul::jinja
