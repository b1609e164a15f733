#pragma once

#include <driver_types.h>

#include <cstdint>
#include <cstdio>
#include <string>

namespace gpusim {

// Thrown by device work that breaks a rule. The runtime prints it and keeps the code.
struct Fault {
  cudaError_t code;
  std::string message;
  int lane = -1;  // of the running warp, where one lane is to blame
};

inline std::string Hex(uint64_t value) {
  char text[24];
  std::snprintf(text, sizeof(text), "0x%lx", value);
  return text;
}

}  // namespace gpusim
