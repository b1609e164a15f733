// Rules that floating-point arithmetic, comparison and conversion share.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "tests/gpusim/ptx/kernel.h"

namespace gpusim {

// What .ftz does to a value.
template <typename T>
T Flush(T value) {
  return std::abs(value) < std::numeric_limits<T>::min() ? std::copysign(T{0}, value) : value;
}

// What .sat does. NaN gives zero.
template <typename T>
T Saturate(T value) {
  return value > 0 ? (value < 1 ? value : 1) : 0;
}

// Any integer or float, exactly. These two are slow, and serve the rare forms.
long double ValueOf(Type type, uint64_t bits);
// Rounds as <cfenv> says.
uint64_t FloatBits(Type type, long double value);

}  // namespace gpusim
