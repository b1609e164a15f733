// A kernel, decoded for the interpreter.
//
// A register is a row of 32 words, one a lane. A 64-bit register is two rows, the low words first.
// The bits above a narrower value, or above bit 0 of a predicate, mean nothing. Constants are rows
// too, in a table that all warps share.
#pragma once

#include <array>
#include <cfenv>
#include <cstdint>
#include <string>
#include <vector>

namespace gpusim {

inline constexpr int kLanes = 32;
inline constexpr uint32_t kAllLanes = ~uint32_t{0};

struct alignas(64) Row {
  uint32_t& operator[](int lane) { return words[lane]; }
  uint32_t operator[](int lane) const { return words[lane]; }

  uint32_t words[kLanes];
};

struct Operand {
  uint32_t row : 28;
  uint32_t constant : 1;
  uint32_t wide : 1;
  uint32_t predicate : 1;
  uint32_t negated : 1;
};

struct Type {
  enum Kind : uint8_t { kNone, kBits, kUnsigned, kSigned, kFloat, kBfloat, kPredicate };

  bool is_integer() const { return kind == kBits || kind == kUnsigned || kind == kSigned; }
  bool is_float() const { return kind == kFloat || kind == kBfloat; }
  bool operator==(const Type&) const = default;

  Kind kind = kNone;
  uint8_t bits = 0;
  bool packed = false;  // two in a register
};

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParam };

// What an instruction asks of the scheduler.
enum class Flow : uint8_t {
  kNext,
  kBranch,
  kExit,
  kMembers,    // waits for the lanes named by its last operand
  kWholeWarp,  // waits for all 32
  kWarpBarrier,
  kBlockBarrier,
};

struct Instruction;
struct Warp;
using Handler = void (*)(Warp& warp, const Instruction& in, uint32_t lanes);

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::kNext;
  bool guarded = false;
  uint8_t count = 0;    // of operands, with vectors, pairs and addresses flattened
  uint8_t results = 0;  // how many of the first operands it writes
  Operand guard{};
  std::array<Operand, 14> operands{};
  std::array<int32_t, 2> offsets{};  // of its first and second address
  int32_t target = 0;                // of a branch
  int32_t line = 0;

  // Modifiers, as each family of handlers needs them.
  Type type, source;
  Space space = Space::kGeneric;
  uint8_t access_bytes = 0;  // of a load, store or atomic
  uint8_t mode = 0;
  bool ftz = false;
  bool saturate = false;
  int16_t rounding = FE_TONEAREST;
  Handler inner = nullptr;  // what `run` calls under a directed rounding
};

// A register such as %tid.x: its place in kSpecialNames, and its row.
struct Special {
  int name;
  Operand operand;
};

inline constexpr std::array kSpecialNames = {
    "%tid.x",       "%tid.y",       "%tid.z",       "%ntid.x",     "%ntid.y",
    "%ntid.z",      "%ctaid.x",     "%ctaid.y",     "%ctaid.z",    "%nctaid.x",
    "%nctaid.y",    "%nctaid.z",    "%laneid",      "%warpid",     "%lanemask_eq",
    "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge"};

struct Parameter {
  uint64_t offset, size;
};

struct Kernel {
  std::string name;
  std::string_view ptx;  // of the whole module, for quoting lines
  std::vector<Instruction> code;
  std::vector<Row> constants;
  std::vector<Special> specials;
  int rows = 0;
  std::vector<Parameter> parameters;
  uint64_t parameter_bytes = 0;
  uint64_t shared_bytes = 0;  // static; the dynamic part follows it
  uint64_t local_bytes = 0;
  int max_threads = 1024;
  int smallest_shared_access = 16;  // in bytes
};

}  // namespace gpusim
