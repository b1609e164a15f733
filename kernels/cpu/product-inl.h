// Products of rows with packed weights. A tile keeps a few rows by a few panels in registers while
// it walks the inputs in order, so an output's bits are the same in a tile of any shape.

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
#else
constexpr std::nullptr_t kRoundRow = nullptr;
#endif

// What a tile fetches while it works: at step i, the line at `from` + i * `pace` of each panel.
struct Lookahead {
  int64_t from = 0;
  int64_t pace = 0;
};

template <int kRows, int kPanels>
struct Tile {
  static constexpr int kVecs = kPanels * kPanelVecs;

  Vec sums[kRows][kVecs];

  // Adds one input's products. `weights(v)` gives vector v of the tile's outputs.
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

inline void Prefetch(const void* base, int64_t offset) {
  // The address may lie past the end of an array, where a pointer may not.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

template <DType kType, int kRows, int kPanels>
[[gnu::noinline]] void MultiplyTile(const Product& product, int64_t row, int64_t panel,
                                    Lookahead ahead) {
  // A step is one 64-byte line of each panel: two inputs, or one of f32.
  constexpr int64_t kLine = 64;
  constexpr int64_t kStepInputs = kType == DType::kF32 ? 1 : 2;
  constexpr int kVecs = kPanels * kPanelVecs;
  constexpr int64_t kVecBytes = (kType == DType::kF16 ? 2 : 4) * kLanes;
  const int64_t inputs = product.weights.inputs;
  const int64_t panel_bytes = PanelBytes(product.weights);
  const std::byte* line = product.weights.data + panel * panel_bytes;
  const float* in = product.in + row * inputs;

  const auto at = [&](int v) {
    return line + v / kPanelVecs * panel_bytes + v % kPanelVecs * kVecBytes;
  };
  const auto first = [&](int v) {
    if constexpr (kType == DType::kF32) return Load(at(v));
    if constexpr (kType == DType::kF16) return LoadF16(reinterpret_cast<const uint16_t*>(at(v)));
    return AsFloat(ShiftLeft(Load<IntVec>(at(v)), 16));
  };
  const auto second = [&](int v) {
    if constexpr (kType == DType::kBf16) return AsFloat(Load<IntVec>(at(v)) & ~0xFFFF);
    return LoadF16(reinterpret_cast<const uint16_t*>(at(v)) + kPanel);
  };
  const auto prefetch = [&] {
#pragma GCC unroll 4
    for (int p = 0; p < kPanels; ++p) Prefetch(line, p * panel_bytes + ahead.from);
    ahead.from += ahead.pace - kLine;
  };

  Tile<kRows, kPanels> tile = {};
#ifdef LONGHAUL_HAS_BF16_DOT
  if constexpr (kType == DType::kBf16) {
    const int64_t pairs = CeilDiv(inputs, 2);
    const auto* words = reinterpret_cast<const int32_t*>(product.workspace) + row * pairs;
    for (int64_t i = 0; i < pairs; ++i, line += kLine) {
      prefetch();
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const IntVec x = Load<int32_t>(words + r * pairs + i) + IntVec{};
#pragma GCC unroll 4
        for (int v = 0; v < kVecs; ++v) {
          tile.sums[r][v] = DotBf16(x, Load<IntVec>(at(v)), tile.sums[r][v]);
        }
      }
    }
  } else  // NOLINT(readability-misleading-indentation)
#endif
  {
    for (const float* end = in + RoundDown(inputs, kStepInputs); in < end; in += kStepInputs) {
      prefetch();
      tile.Add(in, inputs, first);
      // Loading the line again is cheaper than the spill that keeping it would cause.
      asm("" : "+r"(line));
      if constexpr (kStepInputs == 2) tile.Add(in + 1, inputs, second);
      line += kLine;
    }
    if (inputs % kStepInputs != 0) tile.Add(in, inputs, first);
  }

  // Through memory, so that the loops above are all that decide which registers hold what.
  float sums[kRows][kVecs * kLanes];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVecs; ++v) Store(&sums[r][v * kLanes], tile.sums[r][v]);
  }
  const int64_t outputs = product.weights.outputs;
  const int64_t column = panel * kPanel;
  const int64_t width = std::min(kPanels * kPanel, outputs - column);
#pragma GCC unroll 1
  for (int r = 0; r < kRows; ++r) {
    float* out = product.out + (row + r) * outputs + column;
#pragma GCC unroll 1
    for (int64_t i = 0; i < width; i += kLanes) {
      Vec value = Load(&sums[r][i]);
      if (product.bias != nullptr) value += LoadFirst(product.bias + column + i, width - i);
      if (product.accumulate) value += LoadFirst(out + i, width - i);
      StoreFirst(out + i, value, width - i);
    }
  }
}

// Covers `panels` for `rows` <= kRows rows, in the widest tiles that fit.
template <DType kType, int kRows = kTileRows, int kPanels = TilePanels(kRows)>
void MultiplyStripe(const Product& product, int64_t row, int64_t rows, Range panels,
                    Lookahead ahead) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyStripe<kType, kRows - 1>(product, row, rows, panels, ahead);
  }
  for (; panels.begin + kPanels <= panels.end; panels.begin += kPanels) {
    MultiplyTile<kType, kRows, kPanels>(product, row, panels.begin, ahead);
  }
  if constexpr (kPanels > 1) MultiplyStripe<kType, kRows, 1>(product, row, rows, panels, ahead);
}

template <DType kType>
void MultiplyAs(const Product& product, Range rows, Range panels) {
  const int64_t panel_bytes = PanelBytes(product.weights);
  const int64_t tiles = CeilDiv(rows.end - rows.begin, kTileRows);
  if (tiles == 1) {
    // Bound by memory: fetch a little ahead in the panels at hand.
    return MultiplyStripe<kType>(product, rows.begin, rows.end - rows.begin, panels, {1024, 64});
  }
  // Bound by arithmetic: each tile that passes over these panels fetches its share of the next.
  constexpr int64_t kPanels = TilePanels(kTileRows);
  const int64_t pace = CeilDiv(64, tiles);
  for (int64_t panel = panels.begin; panel < panels.end; panel += kPanels) {
    Lookahead ahead = {kPanels * panel_bytes, pace};
    for (int64_t row = rows.begin; row < rows.end; row += kTileRows) {
      MultiplyStripe<kType>(product, row, rows.end - row,
                            {panel, std::min(panel + kPanels, panels.end)}, ahead);
      ahead.from += panel_bytes / 64 * pace;
    }
  }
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
