// Between the rows of a quantised tensor and its panels, in main memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "io/dtype.h"
#include "kernels/quantised_panel.h"

namespace longhaul {

// From up to 16 rows. The outputs that they leave out are zeros.
void PackPanel(DType type, int64_t inputs, std::span<const std::byte> rows, std::byte* panel);

void DecodePanelRow(DType type, const std::byte* panel, int lane, std::span<float> out);

}  // namespace longhaul
