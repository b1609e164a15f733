// Matmuls with floating-point weights. A tile walks the inputs in order, so an output's bits are
// the same in a tile of any shape.

constexpr int kTileRows = std::min(6, kAccumulators / kPanelVecs);

#ifdef LONGHAUL_HAS_BF16_DOT
inline void RoundRow(const float* in, int64_t width, uint16_t* out) {
  for (int64_t i = 0; i < width; ++i) out[i] = FloatToBf16(in[i]);
  if (width % 2 != 0) out[width] = 0;
}
constexpr auto kRoundRow = RoundRow;
constexpr bool IsNative(DType type) { return type == DType::kBf16; }
#else
constexpr std::nullptr_t kRoundRow = nullptr;
constexpr bool IsNative(DType /*type*/) { return false; }
#endif

// Vector `v` of the weights that neighbouring panels have for the first or the second input of the
// pair at `pair`.
template <DType kType>
[[gnu::always_inline]] inline Vec WeightsOf(const std::byte* pair, int64_t panel_bytes, int second,
                                            int v) {
  const std::byte* panel = pair + v / kPanelVecs * panel_bytes;
  const int lane = v % kPanelVecs * kLanes;
  if constexpr (kType == DType::kBf16) {
    const auto both = Load<IntVec>(panel + 4 * lane);
    return AsFloat(second != 0 ? both & ~0xFFFF : ShiftLeft(both, 16));
  } else if constexpr (kType == DType::kF16) {
    return LoadF16(reinterpret_cast<const uint16_t*>(panel) + second * kPanel + lane);
  } else {
    return Load(panel + 4 * (second * kPanel + lane));
  }
}

// A tile that reads the weights as they are stored.
template <DType kType, int kRows, int kPanels>
[[gnu::noinline]] void DirectTile(const Matmul& matmul, int64_t row, int64_t panel,
                                  Lookahead ahead) {
  constexpr int64_t kPairBytes = 2 * kPanel * SizeOf(kType);
  constexpr int kVecs = kPanels * kPanelVecs;
  const int64_t inputs = matmul.weights.inputs;
  const int64_t panel_bytes = PanelBytes(matmul.weights);
  const std::byte* pair = matmul.weights.data + panel * panel_bytes;
  Tile<kRows, kVecs> tile = {};
  if constexpr (IsNative(kType)) {
#ifdef LONGHAUL_HAS_BF16_DOT
    const int64_t pairs = CeilDiv(inputs, 2);
    const std::byte* words = matmul.workspace + 4 * row * pairs;
    for (int64_t i = 0; i < pairs; ++i, pair += kPairBytes) {
      ahead.Fetch<kPanels>(pair, panel_bytes, kPairBytes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const IntVec x = Load<int32_t>(words + 4 * (r * pairs + i)) + IntVec{};
#pragma GCC unroll 4
        for (int v = 0; v < kVecs; ++v) {
          tile.sums[r][v] = DotBf16(x, Load<IntVec>(pair + v * panel_bytes), tile.sums[r][v]);
        }
      }
    }
#endif
  } else {
    const float* in = matmul.in + row * inputs;
    const auto first = [&](int v) { return WeightsOf<kType>(pair, panel_bytes, 0, v); };
    const auto second = [&](int v) { return WeightsOf<kType>(pair, panel_bytes, 1, v); };
    for (const float* end = in + RoundDown(inputs, 2); in < end; in += 2, pair += kPairBytes) {
      ahead.Fetch<kPanels>(pair, panel_bytes, kPairBytes);
      tile.Add(in, inputs, first);
      // Loading the pair again is cheaper than the spills that keeping it would cause.
      asm("" : "+r"(pair));
      tile.Add(in + 1, inputs, second);
    }
    if (inputs % 2 != 0) tile.Add(in, inputs, first);
  }
  float sums[kRows * kVecs * kLanes];
  tile.StoreTo(sums, kVecs * kLanes);
  Deliver(matmul, sums, kVecs * kLanes, {row, row + kRows}, {panel, panel + kPanels});
}

template <DType kType>
struct DirectTiling {
  static constexpr int kRows = kTileRows;
  static constexpr int Panels(int rows) { return TilePanels(rows); }
  static constexpr int64_t kStepBytes = 2 * kPanel * SizeOf(kType);

  template <int kTileRows, int kPanels>
  static constexpr auto kRun = DirectTile<kType, kTileRows, kPanels>;
};

// With many rows, weights are widened to floats once, a slice at a time, in the first-level cache.
// Their tiles then leave every arithmetic unit to the multiply-adds.
constexpr int kSliceVecs = TilePanels(kTileRows) * kPanelVecs;
constexpr int64_t kSliceWidth = kSliceVecs * kLanes;
// 12 KiB, unless so few inputs would make a tile spend its time loading and storing its sums.
constexpr int64_t kSliceInputs = std::max<int64_t>(96, 3072 / kSliceWidth);

template <int kRows = kTileRows>
[[gnu::noinline]] void SliceTile(const float* in, int64_t stride, int64_t rows, const float* slice,
                                 int64_t inputs, bool fresh, float* sums) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return SliceTile<kRows - 1>(in, stride, rows, slice, inputs, fresh, sums);
  }
  Tile<kRows, kSliceVecs> tile = {};
  if (!fresh) tile.LoadFrom(sums, kSliceWidth);
  const float* end = in + inputs;
  do {
    tile.Add(in, stride, [&](int v) { return Load(slice + v * kLanes); });
    slice += kSliceWidth;
  } while (++in < end);
  tile.StoreTo(sums, kSliceWidth);
}

template <DType kType>
void MultiplyInSlices(const Matmul& matmul, Range rows, Range panels) {
  constexpr int64_t kPanels = kSliceWidth / kPanel;
  constexpr int64_t kInputBytes = kPanel * SizeOf(kType);
  const int64_t inputs = matmul.weights.inputs;
  const int64_t panel_bytes = PanelBytes(matmul.weights);
  const int64_t count = rows.end - rows.begin;
  const int64_t share = RoundUp(kSliceInputs * kInputBytes / CeilDiv(count, kTileRows), kLine);
  alignas(64) float slice[kSliceInputs * kSliceWidth];
  alignas(64) float sums[kMostMatmulRows * kSliceWidth];
  for (; panels.begin + kPanels <= panels.end; panels.begin += kPanels) {
    for (int64_t first = 0; first < inputs; first += kSliceInputs) {
      const int64_t depth = std::min(kSliceInputs, inputs - first);
      const std::byte* pair =
          matmul.weights.data + panels.begin * panel_bytes + first * kInputBytes;
      for (int64_t input = 0; input < depth; input += 2, pair += 2 * kInputBytes) {
#pragma GCC unroll 8
        for (int i = 0; i < 2 * kSliceVecs; ++i) {
          Store(slice + input * kSliceWidth + i * kLanes,
                WeightsOf<kType>(pair, panel_bytes, i / kSliceVecs, i % kSliceVecs));
        }
      }
      // Each tile fetches its share of the next slice and, in the last, its own outputs.
      const bool last = first + depth == inputs;
      int64_t ahead = last ? (kPanels - 1) * panel_bytes : 0;
      for (int64_t row = 0; row < count; row += kTileRows) {
        for (const int64_t end = ahead + share; ahead < end; ahead += kLine) {
          for (int64_t p = 0; p < kPanels; ++p) Prefetch(pair, p * panel_bytes + ahead);
        }
        const Range tile = {rows.begin + row, std::min(rows.end, rows.begin + row + kTileRows)};
        const Range own = {panels.begin, panels.begin + kPanels};
        if (last) PrefetchOutputs(matmul, tile, own);
        SliceTile(matmul.in + tile.begin * inputs + first, inputs, count - row, slice, depth,
                  first == 0, sums + row * kSliceWidth);
        if (last) Deliver(matmul, sums + row * kSliceWidth, kSliceWidth, tile, own);
      }
    }
  }
  Cover<DirectTiling<kType>>(matmul, rows, panels);
}

template <DType kType>
void MultiplyAs(const Matmul& matmul, Range rows, Range panels) {
  if constexpr (!IsNative(kType)) {
    if (rows.end - rows.begin > 2 * kTileRows) return MultiplyInSlices<kType>(matmul, rows, panels);
  }
  Cover<DirectTiling<kType>>(matmul, rows, panels);
}

inline void Multiply(const Matmul& matmul, Range rows, Range panels) {
  switch (matmul.weights.type) {
    case DType::kF32:
      return MultiplyAs<DType::kF32>(matmul, rows, panels);
    case DType::kF16:
      return MultiplyAs<DType::kF16>(matmul, rows, panels);
    default:
      return MultiplyAs<DType::kBf16>(matmul, rows, panels);
  }
}
