#pragma once

#include <memory>

#include "kernels/backend.h"

namespace longhaul {

// The oracle for the other back ends: each operation as its definition reads, in double precision
// and plain layouts, on the host device's memory. It is far too slow for a real model.
std::unique_ptr<Backend> MakeReferenceBackend();

}  // namespace longhaul
