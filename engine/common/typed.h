#pragma once

#include <new>

#include "longhaul/error.h"

namespace longhaul {

inline Error OutOfMemory() {
  return {ErrorCode::kDoesNotFit, "out of memory; free some, or lower cache.host"};
}

// The plan covers what is large. Should a small allocation fail all the same, the caller still
// gets the one kind of exception.
template <typename Work>
auto Typed(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw OutOfMemory();
  }
}

}  // namespace longhaul
