// What every product shares. A tile keeps the sums of a few rows by a few panels in registers.

constexpr int64_t kLine = 64;
constexpr int kPanelVecs = kPanel / kLanes;

// Few rows take more panels: independent sums hide the multiply-add's latency, and several streams
// draw more from memory than one.
constexpr int TilePanels(int rows) {
  return std::clamp<int>(std::bit_floor(unsigned{kAccumulators} / (rows * kPanelVecs)), 1, 4);
}

inline void Prefetch(const void* base, int64_t offset) {
  // The address may lie past the end of an array, where a pointer may not.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
  // GCC takes a function that only prefetches to have no effect, and drops the calls to it.
  asm volatile("");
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
    // Whichever operand has the fewer vectors stays in registers beside the sums.
    if constexpr (kRows < kVecs) {
      Vec x[kRows];
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) x[r] = Splat(in[r * stride]);
#pragma GCC unroll 16
      for (int v = 0; v < kVecs; ++v) {
        const Vec w = weights(v);
#pragma GCC unroll 16
        for (int r = 0; r < kRows; ++r) sums[r][v] = MulAdd(x[r], w, sums[r][v]);
      }
    } else {
      Vec w[kVecs];
#pragma GCC unroll 16
      for (int v = 0; v < kVecs; ++v) w[v] = weights(v);
#pragma GCC unroll 32
      for (int r = 0; r < kRows; ++r) {
        const Vec x = Splat(in[r * stride]);
#pragma GCC unroll 16
        for (int v = 0; v < kVecs; ++v) sums[r][v] = MulAdd(x, w[v], sums[r][v]);
      }
    }
  }
};

// Writes sums[rows][panels] to the product's output.
inline void Deliver(const Matmul& matmul, const float* sums, int64_t stride, Range rows,
                    Range panels) {
  const int64_t outputs = matmul.weights.outputs;
  const int64_t column = panels.begin * kPanel;
  const int64_t width = std::min(panels.end * kPanel, outputs) - column;
  for (int64_t row = rows.begin; row < rows.end; ++row, sums += stride) {
    float* out = matmul.out + row * matmul.stride() + column;
    for (int64_t i = 0; i < width; i += kLanes) {
      Vec value = Load(sums + i);
      if (matmul.bias != nullptr) value += LoadFirst(matmul.bias + column + i, width - i);
      if (matmul.accumulate) value += LoadFirst(out + i, width - i);
      StoreFirst(out + i, value, width - i);
    }
  }
}

// Fetches the lines that Deliver will write.
inline void PrefetchOutputs(const Matmul& matmul, Range rows, Range panels) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel)
      Prefetch(matmul.out + row * matmul.stride(), panel * kLine);
  }
}

// What a tile fetches while it works, in bytes from the start of each of its panels: `from`, and
// `pace` further with every step along the inputs.
struct Lookahead {
  int64_t from = 0;
  int64_t pace = 0;

  // For a tile that is at `step` in its first panel.
  template <int kPanels>
  [[gnu::always_inline]] void Fetch(const std::byte* step, int64_t panel_bytes,
                                    int64_t step_bytes) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < step_bytes; i += kLine) {
      if (i > 0 && i >= pace) break;
#pragma GCC unroll 4
      for (int p = 0; p < kPanels; ++p) Prefetch(step, p * panel_bytes + from + i);
    }
    from += pace - step_bytes;
  }
};

// A Tiling has the most rows of a tile (kRows), the panels that suit a number of rows (Panels), the
// bytes of a panel that a step takes (kStepBytes), and the tile itself (kRun).
//
// Covers `panels` for the first kRows of `rows` rows, in the widest tiles that fit.
template <typename Tiling, int kRows = Tiling::kRows, int kPanels = Tiling::Panels(kRows)>
void CoverRows(const Matmul& matmul, int64_t row, int64_t rows, Range panels, Lookahead ahead) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return CoverRows<Tiling, kRows - 1>(matmul, row, rows, panels, ahead);
  }
  for (; panels.begin + kPanels <= panels.end; panels.begin += kPanels) {
    Tiling::template kRun<kRows, kPanels>(matmul, row, panels.begin, ahead);
  }
  if constexpr (kPanels > 1) CoverRows<Tiling, kRows, 1>(matmul, row, rows, panels, ahead);
}

template <typename Tiling>
void Cover(const Matmul& matmul, Range rows, Range panels) {
  const int64_t tiles = CeilDiv(rows.end - rows.begin, Tiling::kRows);
  if (tiles == 1) {
    // Bound by memory: fetch a little ahead in the panels at hand.
    return CoverRows<Tiling>(matmul, rows.begin, rows.end - rows.begin, panels,
                             {1024, Tiling::kStepBytes});
  }
  // Bound by arithmetic: each tile that passes over these panels fetches its share of the next.
  constexpr int64_t kPanels = Tiling::Panels(Tiling::kRows);
  const int64_t panel_bytes = PanelBytes(matmul.weights);
  for (int64_t panel = panels.begin; panel < panels.end; panel += kPanels) {
    Lookahead ahead = {kPanels * panel_bytes, CeilDiv(Tiling::kStepBytes, tiles)};
    for (int64_t row = rows.begin; row < rows.end; row += Tiling::kRows) {
      CoverRows<Tiling>(matmul, row, rows.end - row, {panel, std::min(panel + kPanels, panels.end)},
                        ahead);
      ahead.from += panel_bytes / Tiling::kStepBytes * ahead.pace;
    }
  }
}
