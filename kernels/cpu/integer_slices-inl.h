// Quantised matmuls of many rows, to the same bits as those of few, and the choice between them.

// A PanelGroup, worked out in advance for so many vectors.
template <typename Packed, int kVecs>
struct UnpackedGroup {
  static constexpr QuantFormat kFormat = Packed::kFormat;
  static constexpr int kParts = kFormat.has_halves() ? 2 : 1;

  [[gnu::always_inline]] void Set(const Packed& group) {
#pragma GCC unroll 32
    for (int i = 0; i < QuantPanel::kQuads * kVecs; ++i)
      codes[i / kVecs][i % kVecs] = group.Codes(i / kVecs, i % kVecs);
#pragma GCC unroll 8
    for (int i = 0; i < kParts * kVecs; ++i) {
      scales[i / kVecs][i % kVecs] = group.Scale(i / kVecs, i % kVecs);
      if constexpr (kFormat.has_minimum())
        minimums[i / kVecs][i % kVecs] = group.Minimum(i / kVecs, i % kVecs);
    }
  }

  [[gnu::always_inline]] IntVec Codes(int quad, int v) const { return codes[quad][v]; }
  [[gnu::always_inline]] Vec Scale(int part, int v) const { return scales[part][v]; }
  [[gnu::always_inline]] Vec Minimum(int part, int v) const { return minimums[part][v]; }

  IntVec codes[QuantPanel::kQuads][kVecs];
  Vec scales[kParts][kVecs];
  Vec minimums[kParts][kVecs];
};

// With many rows, a slice of the weights is unpacked once, into the first-level cache, and all the
// tiles pass over it.
template <int kBits, Scaling kScaling, bool kCoded>
class IntegerSlices {
 public:
  static void Run(const Matmul& matmul, Range rows, Range panels) {
    const int64_t tiles = rows.end - rows.begin < kLeastRows ? 0 : (rows.end - rows.begin) / kRows;
    const Range sliced_rows = {rows.begin, rows.begin + tiles * kRows};
    const int64_t sliced_end = panels.begin + RoundDown(panels.end - panels.begin, kPanels);
    if (tiles == 0 || sliced_end == panels.begin) return Cover<Tiling>(matmul, rows, panels);
    for (int64_t panel = panels.begin; panel < sliced_end; panel += kPanels) {
      RunPanels(matmul, sliced_rows, panel);
      if (sliced_rows.end < rows.end)
        Cover<Tiling>(matmul, {sliced_rows.end, rows.end}, {panel, panel + kPanels});
    }
    if (sliced_end < panels.end) Cover<Tiling>(matmul, rows, {sliced_end, panels.end});
  }

 private:
  using Tiling = IntegerTiling<kBits, kScaling, kCoded>;
  using Packed = PanelGroup<kBits, kScaling, kCoded>;

  static constexpr QuantPanel kLayout{Packed::kFormat};
  static constexpr int kBlockGroups = Packed::kFormat.block_groups();
  static constexpr int kRows = Tiling::kRows;
  static constexpr int kLeastRows = 12;
  static constexpr int kPanels = Tiling::Panels(kRows);
  static constexpr int kVecs = kPanels * kPanelVecs;
  static constexpr int64_t kSliceGroups = 16 / kPanels;

  using Unpacked = UnpackedGroup<Packed, kVecs>;
  using Sums = Tile<kRows, kVecs>;

  static void RunPanels(const Matmul& matmul, Range rows, int64_t panel) {
    const int64_t panel_bytes = PanelBytes(matmul.weights);
    const int64_t groups = matmul.weights.inputs / kQuantGroup;
    const int64_t tiles = (rows.end - rows.begin) / kRows;
    const uint8_t* codebook = TraitsOf(matmul.weights.type).format.codebook.codes;
    constexpr int64_t kSliceBytes = kSliceGroups / kBlockGroups * kLayout.block_bytes;
    const int64_t share = RoundUp(CeilDiv(kSliceBytes, tiles), kLine);
    const std::byte* block = matmul.weights.data + panel * panel_bytes;
    const Range panels = {panel, panel + kPanels};
    Unpacked slice[kSliceGroups];
    Sums sums[kMostMatmulRows / kRows];
    std::fill_n(sums, tiles, Sums{});
    for (int64_t first = 0; first < groups; first += kSliceGroups) {
      const int64_t count = std::min(kSliceGroups, groups - first);
      for (int64_t g = 0; g < count; block += ++g % kBlockGroups == 0 ? kLayout.block_bytes : 0) {
        slice[g].Set({block, block + kLayout.header_bytes + g % kBlockGroups * kLayout.group_bytes,
                      panel_bytes, codebook});
      }
      // Each tile fetches its share of the next slice and, in the last, its own outputs.
      const bool last = first + count == groups;
      int64_t ahead = last ? (kPanels - 1) * panel_bytes : 0;
      for (int64_t tile = 0; tile < tiles; ++tile) {
        for (const int64_t end = ahead + share; ahead < end; ahead += kLine) {
          for (int64_t p = 0; p < kPanels; ++p) Prefetch(block, p * panel_bytes + ahead);
        }
        const Range own = {rows.begin + tile * kRows, rows.begin + (tile + 1) * kRows};
        if (last) PrefetchOutputs(matmul, own, panels);
        const InputRows inputs(matmul, own.begin);
        Pass({slice, slice + count}, inputs.groups + first * inputs.stride, inputs.stride,
             sums[tile]);
        if (last)
          Deliver(matmul, reinterpret_cast<const float*>(sums + tile), kVecs * kLanes, own, panels);
      }
    }
  }

  [[gnu::noinline]] static void Pass(std::span<const Unpacked> slice, const InputGroup* in,
                                     int64_t stride, Sums& sums) {
    Sums tile = sums;
#pragma GCC unroll 1
    for (const Unpacked& group : slice) {
      GroupProducts<Unpacked, kRows, kVecs>::Add(group, in, tile);
      in += stride;
    }
    sums = tile;
  }
};

template <size_t kType = 0>
void MultiplyIntegersFrom(const Matmul& matmul, Range rows, Range panels) {
  constexpr QuantFormat kFormat = kTypeTraits[kType].format;
  if constexpr (kFormat.bits > 0) {
    if (matmul.weights.type == static_cast<DType>(kType)) {
      // Whole bytes have nothing to unpack.
      if constexpr (kFormat.bits == 8) {
        return Cover<IntegerTiling<8, kFormat.scaling, false>>(matmul, rows, panels);
      } else {
        return IntegerSlices<kFormat.bits, kFormat.scaling, kFormat.has_codebook>::Run(matmul, rows,
                                                                                       panels);
      }
    }
  }
  if constexpr (kType + 1 < kTypeTraits.size())
    MultiplyIntegersFrom<kType + 1>(matmul, rows, panels);
}

inline void MultiplyIntegers(const Matmul& matmul, Range rows, Range panels) {
  MultiplyIntegersFrom(matmul, rows, panels);
}
