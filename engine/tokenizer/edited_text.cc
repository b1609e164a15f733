#include "engine/tokenizer/edited_text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "engine/common/utf8.h"

namespace longhaul {
namespace {

// Below this, no character changes under NFC or combines with the one before it.
constexpr char32_t kFirstCombining = 0x300;

int CombiningClass(int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

// Whether NFC may reorder a character or compose it with what precedes it: a mark, or a Hangul
// vowel or final consonant.
bool Attaches(char32_t c) {
  if (c < kFirstCombining) return false;
  if ((c >= 0x1161 && c <= 0x1175) || (c >= 0x11A8 && c <= 0x11C2)) return true;
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(c));
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

// utf8proc_map would do this, but it allocates for each call and sorts marks in quadratic time.
void ComposeCluster(std::string_view cluster, std::vector<int32_t>& scratch, std::string& out) {
  constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  scratch.clear();
  for (size_t at = 0; at < cluster.size(); at += CharBytes(cluster[at])) {
    std::array<int32_t, 8> parts{};  // A canonical decomposition has at most four.
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(CharAt(cluster, at)),
                                               parts.data(), parts.size(), kNfc, nullptr);
    scratch.insert(scratch.end(), parts.begin(), parts.begin() + count);
  }
  const auto is_starter = [](int32_t c) { return CombiningClass(c) == 0; };
  for (auto marks = scratch.begin(); marks != scratch.end();) {
    marks = std::find_if_not(marks, scratch.end(), is_starter);
    const auto end = std::find_if(marks, scratch.end(), is_starter);
    std::stable_sort(marks, end,
                     [](int32_t a, int32_t b) { return CombiningClass(a) < CombiningClass(b); });
    marks = end;
  }
  scratch.resize(utf8proc_normalize_utf32(scratch.data(), std::ssize(scratch), kNfc));
  out.clear();
  for (const int32_t code_point : scratch) AppendUtf8(code_point, out);
}

}  // namespace

void EditedText::Edits::Add(const Edit& edit) {
  constexpr size_t kBytesPerMark = 512;
  const auto sizes_of = [](const Edit& one) {
    return std::pair(one.before.end - one.before.begin, one.after.end - one.after.begin);
  };
  const Edit last = std::exchange(last_, edit);
  const int64_t gap = edit.before.begin - last.before.end;
  const auto [old_bytes, new_bytes] = sizes_of(edit);
  if (empty() || steps_.size() - marks_.back().next >= kBytesPerMark ||
      std::max({gap, old_bytes, new_bytes}) >= kResized) {
    return marks_.push_back({edit, steps_.size()});
  }
  steps_.push_back(static_cast<uint8_t>(gap));
  if (sizes_of(edit) == sizes_of(last)) return;
  steps_.insert(steps_.end(),
                {kResized, static_cast<uint8_t>(old_bytes), static_cast<uint8_t>(new_bytes)});
}

void EditedText::Edits::MapBack(std::span<uint32_t> offsets) const {
  auto next_mark = marks_.begin();
  Mark at;  // The last edit that starts at or before the offset.
  for (uint32_t& offset : offsets) {
    if (next_mark != marks_.end() && next_mark->edit.after.begin <= offset) {
      next_mark = std::partition_point(next_mark, marks_.end(), [&](const Mark& mark) {
        return mark.edit.after.begin <= offset;
      });
      at = next_mark[-1];
    }
    const size_t end = next_mark == marks_.end() ? steps_.size() : next_mark->next;
    auto& [before, after] = at.edit;
    while (at.next < end && after.end + steps_[at.next] <= offset) {
      const int64_t gap = steps_[at.next++];
      const bool resized = at.next < end && steps_[at.next] == kResized;
      const int64_t old_bytes = resized ? steps_[at.next + 1] : before.end - before.begin;
      const int64_t new_bytes = resized ? steps_[at.next + 2] : after.end - after.begin;
      at.next += resized ? 3 : 0;
      before = {before.end + gap, before.end + gap + old_bytes};
      after = {after.end + gap, after.end + gap + new_bytes};
    }
    offset = offset < after.end ? before.begin : before.end + (offset - after.end);
  }
}

// One sweep of replacements from left to right.
class EditedText::Pass {
 public:
  // `growth` is what they may add, in bytes.
  Pass(EditedText& owner, size_t growth) : owner_(owner), source_(owner.text()), growth_(growth) {}

  void Replace(size_t begin, size_t end, std::string_view with) {
    if (!edits_) {
      edits_.emplace();
      result_.reserve(source_.size() + growth_);
    }
    result_ += source_.substr(copied_, begin - copied_);
    const int64_t start = std::ssize(result_);
    result_ += with;
    edits_->Add(
        {{static_cast<int64_t>(begin), static_cast<int64_t>(end)}, {start, std::ssize(result_)}});
    copied_ = end;
  }

  void Commit() {
    if (!edits_) return;
    result_ += source_.substr(copied_);
    owner_.edited_ = std::move(result_);
    owner_.passes_.push_back(std::move(*edits_));
  }

 private:
  EditedText& owner_;
  std::string_view source_;
  size_t growth_;
  size_t copied_ = 0;
  std::string result_;
  std::optional<Edits> edits_;
};

void EditedText::Prepend(std::string_view prefix) {
  if (text().empty()) return;
  Pass pass(*this, prefix.size());
  pass.Replace(0, 0, prefix);
  pass.Commit();
}

void EditedText::ReplaceAll(std::string_view from, std::string_view to) {
  const std::string_view source = text();
  const size_t most = std::ranges::count(source, from.front());
  Pass pass(*this, most * (std::max(to.size(), from.size()) - from.size()));
  for (size_t at = source.find(from); at != std::string_view::npos;
       at = source.find(from, at + from.size())) {
    pass.Replace(at, at + from.size(), to);
  }
  pass.Commit();
}

void EditedText::ComposeNfc() {
  const std::string_view source = text();
  const auto is_ascii = [&](size_t at) { return static_cast<uint8_t>(source[at]) < 0x80; };
  Pass pass(*this, 0);
  std::vector<int32_t> scratch;
  std::string composed;
  for (size_t begin = 0, end = 0; begin < source.size(); begin = end) {
    end = begin + CharBytes(source[begin]);
    while (end < source.size() && !is_ascii(end) && Attaches(CharAt(source, end))) {
      end += CharBytes(source[end]);
    }
    if (end - begin == 1) continue;
    const std::string_view cluster = source.substr(begin, end - begin);
    ComposeCluster(cluster, scratch, composed);
    if (composed != cluster) pass.Replace(begin, end, composed);
  }
  pass.Commit();
}

void EditedText::MapBack(std::span<uint32_t> offsets) const {
  for (auto edits = passes_.rbegin(); edits != passes_.rend(); ++edits) edits->MapBack(offsets);
}

}  // namespace longhaul
