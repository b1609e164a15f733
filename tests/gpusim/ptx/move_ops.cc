// Moves, selection and comparison, for every type.
#include "tests/gpusim/ptx/floats.h"
#include "tests/gpusim/ptx/opcode.h"
#include "tests/gpusim/ptx/warp.h"

namespace gpusim {
namespace {

template <typename U>
void Pack(Warp& warp, const Instruction& in, uint32_t lanes) {
  const int bits = in.type.bits / (in.count - 1);
  std::array<U, kLanes> packed{};
  for (int i = 1; i < in.count; ++i) {
    const Values<uint32_t> part = warp.Read(in.operands[i]);
    for (int lane = 0; lane < kLanes; ++lane) {
      packed[lane] |= U{part[lane] & ~0U >> (32 - bits)} << (i - 1) * bits;
    }
  }
  warp.Write(in.operands[0], lanes, [&](int lane) { return packed[lane]; });
}

template <typename U>
void Unpack(Warp& warp, const Instruction& in, uint32_t lanes) {
  const int bits = in.type.bits / in.results;
  const Values<U> packed = warp.Read<U>(in.operands[in.results]);
  for (int i = 0; i < in.results; ++i) {
    warp.Write(in.operands[i], lanes,
               [=](int lane) -> uint32_t { return packed[lane] >> i * bits; });
  }
}

template <typename U>
Handler Move(const Instruction& in) {
  if (in.results > 1) return Unpack<U>;
  return in.count > 2 ? Pack<U> : Lanewise([](U a) { return a; });
}

template <typename U>
void Select(Warp& warp, const Instruction& in, uint32_t lanes) {
  const Values<U> a = warp.Read<U>(in.operands[1]);
  const Values<U> b = warp.Read<U>(in.operands[2]);
  const Values<uint32_t> when = warp.Read(in.operands[3]);
  warp.Write(in.operands[0], lanes, [=, negated = in.operands[3].negated](int i) {
    return b[i] ^ ((a[i] ^ b[i]) & -U{(when[i] ^ negated) & 1});
  });
}

// Instruction::mode holds the outcomes that make a comparison true, and above them how the result
// joins a further predicate.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kMore = 4, kUnordered = 8 };
enum Join : uint8_t { kAlone, kJoinAnd, kJoinOr, kJoinXor };

template <typename T>
void Compare(Warp& warp, const Instruction& in, uint32_t lanes) {
  const Values<T> left = warp.Read<T>(in.operands[in.results]);
  const Values<T> right = warp.Read<T>(in.operands[in.results + 1]);
  const auto holds = [=, wanted = uint32_t{in.mode}, ftz = in.ftz](int lane) -> uint32_t {
    T a = left[lane];
    T b = right[lane];
    if constexpr (std::is_same_v<T, float>) {
      a = ftz ? Flush(a) : a;
      b = ftz ? Flush(b) : b;
    }
    const uint32_t outcome = a < b ? kLess : a == b ? kEqual : a > b ? kMore : kUnordered;
    return (outcome & wanted) != 0 ? 1 : 0;
  };
  const int join = in.mode >> 4;
  if (join == kAlone && in.results == 1) return warp.Write(in.operands[0], lanes, holds);
  const uint32_t other = join == kAlone ? 0 : warp.Test(in.operands[in.count - 1]);
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= holds(lane) << lane;
  // A second result is that of the opposite comparison.
  for (int i = 0; i < in.results; ++i, bits = ~bits) {
    const uint32_t joined = join == kJoinAnd  ? bits & other
                            : join == kJoinOr ? bits | other
                                              : bits ^ other;
    warp.Write(in.operands[i], lanes, [=](int lane) { return joined >> lane & 1; });
  }
}

Handler DecodeCompare(Opcode& op, Instruction& in) {
  // Each one's place is its set of outcomes.
  int outcomes = op.TakeOneOf({"", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                               "leu", "gtu", "neu", "geu"});
  if (outcomes < 0) outcomes = op.TakeOneOf({"", "lo", "", "ls", "hi", "", "hs"});
  if (outcomes < 0) return nullptr;
  in.mode = outcomes | (op.TakeOneOf({"and", "or", "xor"}) + 1) << 4;
  in.ftz = op.Take("ftz");
  if (in.type.is_integer()) {
    return ForInteger(in.type, []<typename T>(T) -> Handler { return Compare<T>; });
  }
  return in.type.bits == 32 ? Compare<float> : in.type.bits == 64 ? Compare<double> : nullptr;
}

}  // namespace

Handler DecodeMove(Opcode& op, Instruction& in) {
  const bool wide = in.type.bits == 64;
  if (op.name() == "mov" && !in.operands[1].negated) {
    return wide ? Move<uint64_t>(in) : Move<uint32_t>(in);
  }
  if (op.name() == "selp") return wide ? Select<uint64_t> : Select<uint32_t>;
  return op.name() == "setp" ? DecodeCompare(op, in) : nullptr;
}

}  // namespace gpusim
