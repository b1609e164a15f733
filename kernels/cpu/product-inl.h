// Products of rows with packed weights. A tile keeps a few rows by a few panels in registers while
// it walks the inputs in order, so an output's bits are the same in a tile of any shape.

constexpr int64_t kLine = 64;
constexpr int kPanelVecs = kPanel / kLanes;
constexpr int kTileRows = std::min(6, kAccumulators / kPanelVecs);

// Few rows take more panels: independent sums hide the multiply-add's latency, and several streams
// draw more from memory than one.
constexpr int TilePanels(int rows) {
  return std::min<int>(4, std::bit_floor(unsigned{kAccumulators} / (rows * kPanelVecs)));
}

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

inline void Prefetch(const void* base, int64_t offset) {
  // The address may lie past the end of an array, where a pointer may not.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

template <int kRows, int kVecs>
struct Tile {
  Vec sums[kRows][kVecs];

  [[gnu::always_inline]] void LoadFrom(const float* from, int64_t stride) {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVecs; ++i) {
      sums[i / kVecs][i % kVecs] = Load(from + i / kVecs * stride + i % kVecs * kLanes);
    }
  }

  [[gnu::always_inline]] void StoreTo(float* to, int64_t stride) const {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVecs; ++i) {
      Store(to + i / kVecs * stride + i % kVecs * kLanes, sums[i / kVecs][i % kVecs]);
    }
  }

  // Adds the products of one input of each row with its weights: `weights(v)` for vector v.
  template <typename Weights>
  [[gnu::always_inline]] void Add(const float* in, int64_t stride, const Weights& weights) {
    Vec w[kVecs];
#pragma GCC unroll 16
    for (int v = 0; v < kVecs; ++v) w[v] = weights(v);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vec x = Splat(in[r * stride]);
#pragma GCC unroll 16
      for (int v = 0; v < kVecs; ++v) sums[r][v] = MulAdd(x, w[v], sums[r][v]);
    }
  }
};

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

// Writes sums[rows][panels] to the product's output.
inline void Deliver(const Product& product, const float* sums, int64_t stride, Range rows,
                    Range panels) {
  const int64_t outputs = product.weights.outputs;
  const int64_t column = panels.begin * kPanel;
  const int64_t width = std::min(panels.end * kPanel, outputs) - column;
  for (int64_t row = rows.begin; row < rows.end; ++row, sums += stride) {
    float* out = product.out + row * outputs + column;
    for (int64_t i = 0; i < width; i += kLanes) {
      Vec value = Load(sums + i);
      if (product.bias != nullptr) value += LoadFirst(product.bias + column + i, width - i);
      if (product.accumulate) value += LoadFirst(out + i, width - i);
      StoreFirst(out + i, value, width - i);
    }
  }
}

// What a direct tile fetches while it works, in bytes from the start of each of its panels: `from`,
// and `pace` further with every pair of inputs.
struct Lookahead {
  int64_t from = 0;
  int64_t pace = 0;
};

// A tile that reads the weights as they are stored.
template <DType kType, int kRows, int kPanels>
[[gnu::noinline]] void DirectTile(const Product& product, int64_t row, int64_t panel,
                                  Lookahead ahead) {
  constexpr int64_t kPairBytes = 2 * kPanel * SizeOf(kType);
  constexpr int kVecs = kPanels * kPanelVecs;
  const int64_t inputs = product.weights.inputs;
  const int64_t panel_bytes = PanelBytes(product.weights);
  const std::byte* pair = product.weights.data + panel * panel_bytes;
  const auto prefetch = [&] {
#pragma GCC unroll 4
    for (int p = 0; p < kPanels; ++p) {
      for (int64_t i = 0; i < kPairBytes; i += kLine)
        Prefetch(pair, p * panel_bytes + ahead.from + i);
    }
    ahead.from += ahead.pace - kPairBytes;
  };

  Tile<kRows, kVecs> tile = {};
  if constexpr (IsNative(kType)) {
#ifdef LONGHAUL_HAS_BF16_DOT
    const int64_t pairs = CeilDiv(inputs, 2);
    const std::byte* words = product.workspace + 4 * row * pairs;
    for (int64_t i = 0; i < pairs; ++i, pair += kPairBytes) {
      prefetch();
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
    const float* in = product.in + row * inputs;
    const auto first = [&](int v) { return WeightsOf<kType>(pair, panel_bytes, 0, v); };
    const auto second = [&](int v) { return WeightsOf<kType>(pair, panel_bytes, 1, v); };
    for (const float* end = in + RoundDown(inputs, 2); in < end; in += 2, pair += kPairBytes) {
      prefetch();
      tile.Add(in, inputs, first);
      // Loading the pair again is cheaper than the spills that keeping it would cause.
      asm("" : "+r"(pair));
      tile.Add(in + 1, inputs, second);
    }
    if (inputs % 2 != 0) tile.Add(in, inputs, first);
  }
  float sums[kRows * kVecs * kLanes];
  tile.StoreTo(sums, kVecs * kLanes);
  Deliver(product, sums, kVecs * kLanes, {row, row + kRows}, {panel, panel + kPanels});
}

// Covers `panels` for the first kRows of `rows` rows, in the widest tiles that fit.
template <DType kType, int kRows = kTileRows, int kPanels = TilePanels(kRows)>
void DirectTiles(const Product& product, int64_t row, int64_t rows, Range panels, Lookahead ahead) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return DirectTiles<kType, kRows - 1>(product, row, rows, panels, ahead);
  }
  for (; panels.begin + kPanels <= panels.end; panels.begin += kPanels) {
    DirectTile<kType, kRows, kPanels>(product, row, panels.begin, ahead);
  }
  if constexpr (kPanels > 1) DirectTiles<kType, kRows, 1>(product, row, rows, panels, ahead);
}

template <DType kType>
void MultiplyDirectly(const Product& product, Range rows, Range panels) {
  constexpr int64_t kPairBytes = 2 * kPanel * SizeOf(kType);
  const int64_t tiles = CeilDiv(rows.end - rows.begin, kTileRows);
  if (tiles == 1) {
    // Bound by memory: fetch a little ahead in the panels at hand.
    return DirectTiles<kType>(product, rows.begin, rows.end - rows.begin, panels,
                              {1024, kPairBytes});
  }
  // Bound by arithmetic: each tile that passes over these panels fetches its share of the next.
  constexpr int64_t kPanels = TilePanels(kTileRows);
  const int64_t panel_bytes = PanelBytes(product.weights);
  for (int64_t panel = panels.begin; panel < panels.end; panel += kPanels) {
    Lookahead ahead = {kPanels * panel_bytes, CeilDiv(kPairBytes, tiles)};
    for (int64_t row = rows.begin; row < rows.end; row += kTileRows) {
      DirectTiles<kType>(product, row, rows.end - row,
                         {panel, std::min(panel + kPanels, panels.end)}, ahead);
      ahead.from += panel_bytes / kPairBytes * ahead.pace;
    }
  }
}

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
void MultiplyInSlices(const Product& product, Range rows, Range panels) {
  constexpr int64_t kPanels = kSliceWidth / kPanel;
  constexpr int64_t kInputBytes = kPanel * SizeOf(kType);
  const int64_t inputs = product.weights.inputs;
  const int64_t panel_bytes = PanelBytes(product.weights);
  const int64_t count = rows.end - rows.begin;
  const int64_t share = RoundUp(kSliceInputs * kInputBytes / CeilDiv(count, kTileRows), kLine);
  alignas(64) float slice[kSliceInputs * kSliceWidth];
  alignas(64) float sums[kMostProductRows * kSliceWidth];
  for (; panels.begin + kPanels <= panels.end; panels.begin += kPanels) {
    for (int64_t first = 0; first < inputs; first += kSliceInputs) {
      const int64_t depth = std::min(kSliceInputs, inputs - first);
      const std::byte* pair =
          product.weights.data + panels.begin * panel_bytes + first * kInputBytes;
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
        for (int64_t r = tile.begin; last && r < tile.end; ++r) {
          const float* out = product.out + r * product.weights.outputs + panels.begin * kPanel;
          for (int64_t p = 0; p < kPanels; ++p) Prefetch(out, p * kLine);
        }
        SliceTile(product.in + tile.begin * inputs + first, inputs, count - row, slice, depth,
                  first == 0, sums + row * kSliceWidth);
        if (last) {
          Deliver(product, sums + row * kSliceWidth, kSliceWidth, tile,
                  {panels.begin, panels.begin + kPanels});
        }
      }
    }
  }
  MultiplyDirectly<kType>(product, rows, panels);
}

template <DType kType>
void MultiplyAs(const Product& product, Range rows, Range panels) {
  if constexpr (!IsNative(kType)) {
    if (rows.end - rows.begin > 2 * kTileRows)
      return MultiplyInSlices<kType>(product, rows, panels);
  }
  MultiplyDirectly<kType>(product, rows, panels);
}

inline void Multiply(const Product& product, Range rows, Range panels) {
  switch (product.weights.type) {
    case DType::kF32:
      return MultiplyAs<DType::kF32>(product, rows, panels);
    case DType::kF16:
      return MultiplyAs<DType::kF16>(product, rows, panels);
    case DType::kBf16:
      return MultiplyAs<DType::kBf16>(product, rows, panels);
  }
}
