#include "engine/search/shard.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>

#include "io/checksum.h"
#include "io/file.h"

namespace longhaul {
namespace {

// What starts a record. The arrays follow, then their checksum, seeded with this one's.
struct Header {
  uint64_t key = 0;
  uint64_t passages = 0;
  uint64_t postings = 0;
  uint64_t channels = 0;
  uint64_t checksum = 0;

  uint64_t Sum() const {
    return Checksum(std::as_bytes(std::span(this, 1)).first(sizeof(Header) - sizeof checksum));
  }

  bool IsSound() const {
    return checksum == Sum() && passages <= Shard::kMostPassages && postings < 1 << 24 &&
           channels < 1 << 16;
  }

  int64_t RecordBytes() const {
    const uint64_t vector_bytes = channels == 0 ? 0 : sizeof(float) + channels;
    return static_cast<int64_t>(sizeof(Header) + passages * (sizeof(uint32_t) + vector_bytes) +
                                postings * sizeof(Posting) + sizeof(uint64_t));
  }
};

Header HeaderOf(const Shard& shard) {
  Header header = {shard.key, shard.lengths.size(), shard.postings.size(),
                   shard.codes.size() / std::max<size_t>(1, shard.scales.size())};
  header.checksum = header.Sum();
  return header;
}

template <typename AnyShard, typename Visit>
void ForEachArray(AnyShard& shard, const Visit& visit) {
  visit(std::span(shard.lengths));
  visit(std::span(shard.postings));
  visit(std::span(shard.scales));
  visit(std::span(shard.codes));
}

uint64_t SumOf(const Shard& shard) {
  uint64_t sum = HeaderOf(shard).checksum;
  ForEachArray(shard, [&](auto array) { sum = Checksum(std::as_bytes(array), sum); });
  return sum;
}

std::optional<Shard> ReadRecord(const File& file, int64_t offset, const Header& header) {
  Shard shard = {header.key};
  shard.lengths.resize(header.passages);
  shard.postings.resize(header.postings);
  shard.scales.resize(header.channels == 0 ? 0 : header.passages);
  shard.codes.resize(header.passages * header.channels);
  offset += sizeof header;
  bool whole = true;
  const auto read = [&](auto array) {
    whole = whole && file.TryReadAt(offset, std::as_writable_bytes(array));
    offset += array.size_bytes();
  };
  uint64_t sum = 0;
  ForEachArray(shard, read);
  read(std::span(&sum, 1));
  const auto inside = [&](Posting posting) { return posting.passage < header.passages; };
  if (!whole || sum != SumOf(shard) || !std::ranges::all_of(shard.postings, inside)) {
    return std::nullopt;
  }
  return shard;
}

}  // namespace

Embedding::Embedding(std::span<const float> vector) {
  for (const float value : vector) scale = std::max(scale, std::abs(value) / 127);
  for (const float value : vector) {
    codes.push_back(static_cast<int8_t>(scale > 0 ? std::lround(value / scale) : 0));
  }
}

void Shard::Add(std::vector<Term> terms, uint32_t length) {
  std::ranges::sort(terms);
  for (auto first = terms.begin(), end = first; first != terms.end(); first = end) {
    end = std::upper_bound(first, terms.end(), *first);
    const int64_t count = std::min<int64_t>(end - first, std::numeric_limits<uint16_t>::max());
    postings.push_back({*first, static_cast<uint16_t>(passages()), static_cast<uint16_t>(count)});
  }
  lengths.push_back(length);
}

void Shard::Sort() {
  std::ranges::sort(postings, {}, [](Posting one) { return std::tuple(one.term, one.passage); });
  postings.shrink_to_fit();
}

void Shard::Add(const Embedding& embedding) {
  codes.reserve(lengths.size() * embedding.codes.size());
  codes.insert(codes.end(), embedding.codes.begin(), embedding.codes.end());
  scales.push_back(embedding.scale);
}

std::span<const Posting> Shard::Find(Term term) const {
  return {std::ranges::lower_bound(postings, term, {}, &Posting::term),
          std::ranges::upper_bound(postings, term, {}, &Posting::term)};
}

float Shard::Cosine(int32_t passage, const Embedding& query) const {
  const size_t channels = query.codes.size();
  if (codes.size() != lengths.size() * channels) return 0;
  const int8_t* own = codes.data() + passage * channels;
  int32_t sum = 0;
  for (size_t i = 0; i < channels; ++i) sum += own[i] * query.codes[i];
  return static_cast<float>(sum) * scales[passage] * query.scale;
}

int64_t Shard::bytes() const { return HeaderOf(*this).RecordBytes(); }

std::string EncodeShard(const Shard& shard) {
  std::string bytes;
  const auto write = [&](auto array) {
    bytes.append(reinterpret_cast<const char*>(array.data()), array.size_bytes());
  };
  const Header header = HeaderOf(shard);
  const uint64_t sum = SumOf(shard);
  write(std::span(&header, 1));
  ForEachArray(shard, write);
  write(std::span(&sum, 1));
  return bytes;
}

int64_t ReadShards(const std::filesystem::path& path,
                   const std::function<bool(uint64_t key)>& wanted,
                   const std::function<void(Shard)>& found) {
  int64_t offset = 0;
  try {
    const File file = File::OpenToRead(path);
    const int64_t size = file.Size();
    for (Header header; file.TryReadAt(offset, std::as_writable_bytes(std::span(&header, 1))) &&
                        header.IsSound() && offset + header.RecordBytes() <= size;
         offset += header.RecordBytes()) {
      if (!wanted(header.key)) continue;
      if (std::optional<Shard> shard = ReadRecord(file, offset, header)) found(std::move(*shard));
    }
  } catch (const Error&) {
    return 0;  // What it held is made again.
  }
  return offset;
}

}  // namespace longhaul
