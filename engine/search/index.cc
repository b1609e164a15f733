#include "engine/search/index.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "io/checksum.h"

namespace longhaul {
namespace {

// BM25's usual k1 and b.
constexpr float kSaturation = 1.2F;
constexpr float kLengthWeight = 0.75F;

// A shard ends after about one passage in so many, chosen by its own text. So the shards after an
// edit start where they did before it.
constexpr uint64_t kUsualShardPassages = 48;

uint64_t FingerprintOf(const Encoder* embedder) {
  return embedder == nullptr ? 0 : embedder->fingerprint();
}

}  // namespace

SearchIndex::SearchIndex(Passages passages, const Encoder* embedder)
    : passages_(std::move(passages)), embedder_(FingerprintOf(embedder)) {
  const uint64_t seed = TextChecksum(
      fmt::format("{} {} {}", Analyser::Version(), passages_.language().code, embedder_));
  uint64_t key = seed;
  for (int32_t i = 0; i < passages_.size(); ++i) {
    const uint64_t own = TextChecksum(passages_.ForSearch(i));
    key = Checksum(std::as_bytes(std::span(&own, 1)), key + static_cast<int>(passages_[i].kind));
    const int32_t count = i + 1 - firsts_.back();
    const bool ends = own % kUsualShardPassages == 0 && count >= Shard::kMostPassages / 16;
    // A message starts a shard, so that the text before it keeps its own.
    const bool last = i + 1 == passages_.size() || passages_.StartsText(i + 1);
    if (!ends && !last && count < Shard::kMostPassages) continue;
    keys_.push_back(std::exchange(key, seed));
    firsts_.push_back(i + 1);
  }
  shards_.resize(keys_.size());
}

bool SearchIndex::IsOf(const Encoder* embedder) const {
  return embedder != nullptr && embedder->fingerprint() == embedder_;
}

bool SearchIndex::Lacks(uint64_t key) const {
  const auto at = std::ranges::find(keys_, key);
  return at != keys_.end() && shards_[at - keys_.begin()] == nullptr;
}

// A text that repeats itself may have one shard in several places.
void SearchIndex::Place(const std::shared_ptr<const Shard>& shard) {
  for (size_t i = 0; i < keys_.size(); ++i) {
    if (keys_[i] != shard->key || shards_[i] != nullptr ||
        shard->passages() != firsts_[i + 1] - firsts_[i]) {
      continue;
    }
    shards_[i] = shard;
    indexed_ += shard->passages();
    words_ += shard->words();
  }
}

void SearchIndex::Adopt(const Shards& shards) {
  for (const std::shared_ptr<const Shard>& shard : shards) Place(shard);
}

void SearchIndex::Load(const std::filesystem::path& file) {
  ReadShards(
      file, [&](uint64_t key) { return Lacks(key); },
      [&](Shard shard) { Place(std::make_shared<const Shard>(std::move(shard))); });
}

void SearchIndex::MakeNext(const Encoder* embedder) {
  const size_t next = std::ranges::find(shards_, std::shared_ptr<const Shard>()) - shards_.begin();
  Analyser analyser(passages_.language().code);
  Shard shard = {keys_[next]};
  std::vector<std::string> texts;
  for (int32_t i = firsts_[next]; i < firsts_[next + 1]; ++i) {
    std::vector<Term> terms;
    uint32_t length = 0;
    for (const Word& word : analyser.Words(texts.emplace_back(passages_.ForSearch(i)))) {
      terms.push_back(word.term);
      length += word.kind == Word::Kind::kPart ? 1 : 0;
    }
    analyser.AddDefinitions(passages_.Definitions(i), terms);
    shard.Add(std::move(terms), length);
  }
  shard.Sort();
  if (embedder_ != 0) {
    if (!IsOf(embedder)) throw Error(ErrorCode::kIo, "the embedding model changed while in use");
    const std::vector<float> vectors = embedder->EmbedPassages(texts);
    const size_t channels = vectors.size() / texts.size();
    for (size_t at = 0; at < vectors.size(); at += channels) {
      shard.Add(Embedding(std::span(vectors).subspan(at, channels)));
    }
  }
  made_.insert(shard.key);
  Place(std::make_shared<const Shard>(std::move(shard)));
}

int32_t SearchIndex::PassagesWith(Term term) const {
  size_t count = 0;
  for (const std::shared_ptr<const Shard>& shard : shards_) count += shard->Find(term).size();
  return static_cast<int32_t>(count);
}

float SearchIndex::RarityOf(int32_t passages) const {
  return std::log(static_cast<float>(passages_.size() + 1) / (static_cast<float>(passages) + 0.5F));
}

template <typename Gain>
std::vector<float> SearchIndex::Sum(std::span<const WeightedTerm> terms, const Gain& gain) const {
  std::vector<float> scores(passages_.size());
  for (size_t i = 0; i < shards_.size(); ++i) {
    for (const auto& [term, weight] : terms) {
      for (const Posting& posting : shards_[i]->Find(term)) {
        scores[firsts_[i] + posting.passage] +=
            weight * gain(static_cast<float>(posting.count),
                          static_cast<float>(shards_[i]->lengths[posting.passage]));
      }
    }
  }
  return scores;
}

std::vector<float> SearchIndex::Bm25(std::span<const WeightedTerm> terms) const {
  const float mean = static_cast<float>(words_ + 1) / static_cast<float>(passages_.size() + 1);
  return Sum(terms, [&](float count, float length) {
    const float damping = kSaturation * (1 - kLengthWeight + kLengthWeight * length / mean);
    return count * (kSaturation + 1) / (count + damping);
  });
}

std::vector<float> SearchIndex::Coverage(std::span<const WeightedTerm> terms) const {
  return Sum(terms, [](float /*count*/, float /*length*/) { return 1.0F; });
}

std::vector<float> SearchIndex::Cosines(const Embedding& query) const {
  std::vector<float> cosines;
  for (const std::shared_ptr<const Shard>& shard : shards_) {
    for (int32_t i = 0; i < shard->passages(); ++i) cosines.push_back(shard->Cosine(i, query));
  }
  return cosines;
}

}  // namespace longhaul
