#include "engine/tokenizer/tokenizer_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "longhaul/error.h"

namespace longhaul {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDepth = 64;  // Sequences are read by recursion.

[[noreturn]] void Fail(const std::string& message) { throw Error(ErrorCode::kBadInput, message); }

class Reader final : public Json::json_sax_t {
 public:
  Reader(Json& root, Vocabulary& vocabulary, StringList& merges)
      : root_(root), vocabulary_(vocabulary), merges_(merges) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_float(double value, const std::string&) override { return Add(value); }
  bool binary(binary_t&) override { return false; }
  bool number_unsigned(uint64_t value) override {
    return number_integer(std::min<uint64_t>(value, std::numeric_limits<int64_t>::max()));
  }
  bool number_integer(int64_t value) override {
    if (place_ != Place::kVocab) return Add(value);
    vocabulary_.Add(key_, value, {.in_model = true});
    return true;
  }

  bool string(std::string& value) override {
    if (place_ == Place::kPair) {
      merges_.Add(value);
    } else if (place_ != Place::kMerges) {
      Add(value);
    } else if (!value.starts_with("#version")) {
      const size_t space = value.find(' ');
      if (space == std::string::npos || space != value.rfind(' ')) BadMerge();
      merges_.Add(std::string_view{value}.substr(0, space));
      merges_.Add(std::string_view{value}.substr(space + 1));
      ++merge_count_;
    }
    return true;
  }

  bool key(std::string& key) override {
    key_ = key;
    return true;
  }

  bool start_object(size_t) override {
    const bool is_vocab = InModelAt("vocab");
    if (open_.size() == 1) in_model_ = key_ == "model";
    Open(Json::object());
    if (is_vocab) place_ = Place::kVocab;
    return true;
  }
  bool end_object() override { return Close(); }

  bool start_array(size_t) override {
    if (place_ == Place::kMerges) {
      place_ = Place::kPair;
      return true;
    }
    const bool is_merges = InModelAt("merges");
    if (open_.size() == 1) in_model_ = false;
    Open(Json::array());
    if (is_merges) place_ = Place::kMerges;
    return true;
  }
  bool end_array() override {
    if (place_ != Place::kPair) return Close();
    if (merges_.size() != 2 * (merge_count_ + 1)) BadMerge();
    ++merge_count_;
    place_ = Place::kMerges;
    return true;
  }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    Fail(fmt::format("it is not valid JSON at byte {}; it may be cut short or damaged", position));
  }

 private:
  enum class Place { kTree, kVocab, kMerges, kPair };

  bool InModelAt(std::string_view key) const {
    return in_model_ && open_.size() == 2 && key_ == key;
  }

  [[noreturn]] void BadMerge() const {
    Fail(fmt::format(R"(model.merges[{}] is neither "a b" nor ["a", "b"])", merge_count_));
  }

  Json& Insert(Json value) {
    if (place_ == Place::kVocab) Fail(fmt::format("the id of \"{}\" is not an integer", key_));
    if (place_ != Place::kTree) BadMerge();
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[key_] = std::move(value);
  }
  bool Add(Json value) {
    Insert(std::move(value));
    return true;
  }
  void Open(Json container) {
    if (open_.size() == kMaxDepth) Fail(fmt::format("it nests deeper than {} levels", kMaxDepth));
    open_.push_back(&Insert(std::move(container)));
  }
  bool Close() {
    open_.pop_back();
    place_ = Place::kTree;
    return true;
  }

  Json& root_;
  Vocabulary& vocabulary_;
  StringList& merges_;
  std::vector<Json*> open_;  // The containers around the current value, outermost first.
  std::string key_;
  Place place_ = Place::kTree;
  bool in_model_ = false;
  size_t merge_count_ = 0;
};

}  // namespace

Json ParseTokenizerJson(std::string_view text, Vocabulary& vocabulary, StringList& merges) {
  Json root;
  Reader reader(root, vocabulary, merges);
  Json::sax_parse(text.data(), text.data() + text.size(), &reader);
  return root;
}

}  // namespace longhaul
