// Control flow, barriers, and the instructions by which lanes exchange values.
#include "tests/gpusim/ptx/fault.h"
#include "tests/gpusim/ptx/opcode.h"
#include "tests/gpusim/ptx/warp.h"

namespace gpusim {
namespace {

// For instructions whose Flow says it all.
void Nothing(Warp&, const Instruction&, uint32_t) {}

enum ShuffleMode : uint8_t { kUp, kDown, kButterfly, kIndex };

template <int kMode>
void Shuffle(Warp& warp, const Instruction& in, uint32_t lanes) {
  const Row values = *warp.Read(in.operands[in.results]).rows;
  const Values<int> distances = warp.Read<int>(in.operands[in.results + 1]);
  const Values<int> limits = warp.Read<int>(in.operands[in.results + 2]);
  const Values<uint32_t> members = warp.Read(in.operands[in.results + 3]);
  Row sources, in_range, absent;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int b = distances[lane] & 31;
    const int segment = limits[lane] >> 8 & 31;
    const int bound = (lane & segment) | (limits[lane] & 31 & ~segment);
    const int source = kMode == kUp          ? lane - b
                       : kMode == kDown      ? lane + b
                       : kMode == kButterfly ? lane ^ b
                                             : (lane & segment) | (b & ~segment);
    const bool valid = kMode == kUp ? source >= bound : source <= bound;
    in_range[lane] = valid ? 1 : 0;
    sources[lane] = valid ? source : lane;
    // What a lane that takes no part gives is undefined, so it gives poison.
    absent[lane] = ((lanes & members[lane]) >> sources[lane] & 1) - 1;
  }
  warp.Write(in.operands[0], lanes, [&](int lane) { return values[sources[lane]] | absent[lane]; });
  if (in.results == 2) warp.WriteRow(in.operands[1].row, lanes, in_range);
}

enum VoteMode : uint8_t { kAll, kAny, kUniform, kBallot };

void Vote(Warp& warp, const Instruction& in, uint32_t lanes) {
  const uint32_t votes = warp.Test(in.operands[1]);
  const Values<uint32_t> members = warp.Read(in.operands[2]);
  warp.Write(in.operands[0], lanes, [=, mode = in.mode](int lane) -> uint32_t {
    const uint32_t voters = members[lane] & lanes;
    const uint32_t yes = votes & voters;
    if (mode == kBallot) return yes;
    return mode == kAny ? yes != 0 : yes == voters || (mode == kUniform && yes == 0);
  });
}

void Match(Warp& warp, const Instruction& in, uint32_t lanes) {
  const Values<uint32_t> values = warp.Read(in.operands[1]);
  warp.Write(in.operands[0], lanes, [&](int lane) {
    uint32_t same = 0;
    for (int i = 0; i < kLanes; ++i) same |= static_cast<uint32_t>(values[i] == values[lane]) << i;
    return same & lanes & warp.Read(in.operands[2])[lane];
  });
}

enum BarrierMode : uint8_t { kCount, kBarrierAnd, kBarrierOr };

void ReduceBlock(Warp& warp, const Instruction& in, uint32_t lanes) {
  const bool holds = in.mode == kBarrierAnd ? warp.votes == warp.arrived : warp.votes != 0;
  const int result = in.mode == kCount ? warp.votes : static_cast<int>(holds);
  warp.Write(in.operands[0], lanes, [=](int) { return result; });
}

// A barrier with a thread count, for part of a block, is unknown.
Handler DecodeBarrier(Opcode& op, Instruction& in) {
  op.Take("cta");
  op.Take("aligned");
  in.flow = op.Take("warp") ? Flow::kWarpBarrier : Flow::kBlockBarrier;
  if (op.Take("sync")) {
    in.results = 0;
    return in.count == 1 ? Nothing : nullptr;
  }
  const int mode = op.TakeOneOf({"popc", "and", "or"});
  in.mode = mode;
  return op.Take("red") && mode >= 0 && in.count == 3 ? ReduceBlock : nullptr;
}

}  // namespace

Handler DecodeWarp(Opcode& op, Instruction& in) {
  const std::string_view name = op.name();
  if (name == "bar" || name == "barrier") return DecodeBarrier(op, in);
  if (name != "vote") op.Take("uni");
  if (name == "bra" || name == "ret" || name == "exit") {
    in.flow = name == "bra" ? Flow::kBranch : Flow::kExit;
    return Nothing;
  }
  if (name == "trap") {
    return [](Warp&, const Instruction&, uint32_t lanes) {
      throw Fault{cudaErrorLaunchFailure, "trap", std::countr_zero(lanes)};
    };
  }
  // assert and the slow paths of the maths library make calls that a sound kernel never reaches.
  if (name == "call") {
    return [](Warp&, const Instruction&, uint32_t lanes) {
      throw Fault{cudaErrorIllegalInstruction, "calls are not supported", std::countr_zero(lanes)};
    };
  }
  if (name == "activemask") {
    return [](Warp& warp, const Instruction& self, uint32_t lanes) {
      warp.Write(self.operands[0], lanes, [=](int) { return lanes; });
    };
  }
  if (!op.Take("sync")) return nullptr;
  in.flow = Flow::kMembers;
  if (name == "shfl") {
    constexpr Handler kHandlers[] = {nullptr, Shuffle<kUp>, Shuffle<kDown>, Shuffle<kButterfly>,
                                     Shuffle<kIndex>};
    return kHandlers[op.TakeOneOf({"up", "down", "bfly", "idx"}) + 1];
  }
  if (name == "vote") {
    const int mode = op.TakeOneOf({"all", "any", "uni", "ballot"});
    in.mode = mode;
    return mode >= 0 ? Vote : nullptr;
  }
  return name == "match" && op.Take("any") && in.type.bits == 32 ? Match : nullptr;
}

}  // namespace gpusim
