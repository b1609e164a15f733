// The PTX of one translation unit.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "tests/gpusim/ptx/global_memory.h"
#include "tests/gpusim/ptx/kernel.h"
#include "tests/gpusim/ptx/lexer.h"

namespace gpusim {

// A variable or parameter, from after its state space to before any initialiser.
struct Declaration {
  static Declaration Parse(Lexer& lexer);

  std::string_view name;
  uint64_t alignment = 0;
  uint64_t element_bytes = 0;
  uint64_t size = 0;  // 0 for name[]
};

struct Module {
  // Finds the kernels and gives the variables memory. Throws Fault.
  Module(const void* fat_binary, GlobalMemory& memory);

  std::string_view ptx;
  std::map<std::string_view, Lexer> entries;  // each stands after the kernel's name
  std::map<std::string_view, uint64_t> addresses;
  std::map<std::string_view, Declaration> shared;
};

// Throws Fault.
Kernel ParseKernel(const Module& module, const std::string& name);

}  // namespace gpusim
