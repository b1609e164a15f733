#include "tests/gpusim/ptx/module.h"

#include <algorithm>
#include <cstring>

#include "tests/gpusim/ptx/fault.h"
#include "tests/gpusim/ptx/opcode.h"

namespace gpusim {
namespace {

template <typename T>
T Field(const char* record, size_t offset) {
  T value;
  std::memcpy(&value, record + offset, sizeof(T));
  return value;
}

// A fat binary is a header and a list of images, each with a header of its own.
std::string_view FindPtx(const char* binary) {
  constexpr uint32_t kMagic = 0xBA55ED50;
  constexpr uint16_t kPtxImage = 1;
  if (Field<uint32_t>(binary, 0) != kMagic)
    throw Fault{cudaErrorInvalidKernelImage, "no fat binary"};
  const char* image = binary + Field<uint16_t>(binary, 6);
  for (const char* end = image + Field<uint64_t>(binary, 8); image < end;) {
    const char* payload = image + Field<uint32_t>(image, 4);
    const auto size = Field<uint64_t>(image, 8);
    const bool compressed = Field<uint32_t>(image, 16) != 0;
    const auto architecture = Field<uint32_t>(image, 28);
    if (Field<uint16_t>(image, 0) == kPtxImage && architecture == 80 && !compressed) {
      return {payload, strnlen(payload, size)};
    }
    image = payload + size;
  }
  throw Fault{cudaErrorNoKernelImageForDevice, "no compute_80 PTX built with -no-compress"};
}

void SkipFunction(Lexer& lexer) {
  int depth = 0;
  while (!lexer.peek().empty()) {
    const std::string_view token = lexer.Take();
    if (token == "{") ++depth;
    if (token == "}") --depth;
    if (depth == 0 && (token == "}" || token == ";")) return;
  }
}

uint64_t DefineVariable(Lexer& lexer, const Declaration& variable, GlobalMemory& memory) {
  const Range& range =
      memory.Allocate(Range::Kind::kVariable, std::max<uint64_t>(variable.size, 1));
  std::memset(range.data, 0, range.size);
  if (lexer.Accept("=")) {
    lexer.Accept("{");
    uint64_t offset = 0;
    do {
      const uint64_t value = lexer.TakeNumber();
      if (offset >= variable.size) lexer.Fail("the initialiser is too long");
      std::memcpy(range.data + offset, &value, variable.element_bytes);
      offset += variable.element_bytes;
    } while (lexer.Accept(","));
    lexer.Accept("}");
  }
  lexer.Expect(";");
  return range.address;
}

}  // namespace

Declaration Declaration::Parse(Lexer& lexer) {
  Declaration result;
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.Take();
    if (word == ".align") {
      const uint64_t alignment = lexer.TakeNumber();
      // After the type, it describes what a pointer points to.
      if (result.element_bytes == 0) result.alignment = alignment;
    } else if (const Type type = ParseType(word.substr(1)); type.kind != Type::kNone) {
      result.element_bytes = type.bits / (type.packed ? 4 : 8);
    } else if (word != ".ptr" && word != ".global") {
      lexer.Fail("unknown attribute " + std::string(word));
    }
  }
  result.name = lexer.Take();
  result.alignment = std::max(result.alignment, result.element_bytes);
  result.size = result.element_bytes;
  while (lexer.Accept("[")) {
    result.size *= lexer.peek() == "]" ? 0 : lexer.TakeNumber();
    lexer.Expect("]");
  }
  return result;
}

Module::Module(const void* fat_binary, GlobalMemory& memory)
    : ptx(FindPtx(static_cast<const char*>(fat_binary))) {
  Lexer lexer(ptx);
  while (!lexer.peek().empty()) {
    if (lexer.Accept(".entry")) {
      const std::string_view name = lexer.Take();
      entries.insert_or_assign(name, lexer);
      SkipFunction(lexer);
    } else if (lexer.Accept(".func") || lexer.Accept(".section")) {
      SkipFunction(lexer);
    } else if (lexer.Accept(".shared")) {
      const Declaration variable = Declaration::Parse(lexer);
      shared[variable.name] = variable;
    } else if (lexer.Accept(".global") || lexer.Accept(".const")) {
      const Declaration variable = Declaration::Parse(lexer);
      addresses[variable.name] = DefineVariable(lexer, variable, memory);
    } else {
      lexer.Take();  // the version, the target, linkage and file names change nothing here
    }
  }
}

}  // namespace gpusim
