// cvt: one general, slow handler, and quick ones for the forms that kernels spend their time in.
#include <algorithm>

#include "tests/gpusim/ptx/floats.h"
#include "tests/gpusim/ptx/half.h"
#include "tests/gpusim/ptx/opcode.h"
#include "tests/gpusim/ptx/warp.h"

namespace gpusim {
namespace {

constexpr Type kF16{Type::kFloat, 16};
constexpr Type kBf16{Type::kBfloat, 16};
constexpr Type kF32{Type::kFloat, 32};
constexpr Type kF64{Type::kFloat, 64};
constexpr uint8_t kToWhole = 1;  // in Instruction::mode

// Keeps the type's bits, and extends them by its sign.
uint64_t Extend(Type type, uint64_t bits) {
  const uint64_t sign = type.kind == Type::kSigned ? uint64_t{1} << (type.bits - 1) : 0;
  return ((bits & ~uint64_t{0} >> (64 - type.bits)) ^ sign) - sign;
}

uint64_t ClampToInteger(Type type, long double value) {
  const bool is_signed = type.kind == Type::kSigned;
  const long double most = ~uint64_t{0} >> (64 - type.bits + (is_signed ? 1 : 0));
  value = std::clamp(value, is_signed ? -most - 1 : 0, most);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

uint64_t ConvertOne(const Instruction& in, uint64_t bits) {
  if (in.ftz && in.source == kF32) {
    bits = std::bit_cast<uint32_t>(Flush(std::bit_cast<float>(static_cast<uint32_t>(bits))));
  }
  long double value = ValueOf(in.source, bits);
  if (in.mode == kToWhole) value = std::rint(value);
  if (in.type.is_integer()) {
    if (!std::isnan(value)) return ClampToInteger(in.type, value);
    const bool gives_zero = in.source.bits != 64 && in.type.bits != 64;
    return gives_zero ? 0 : Extend(in.type, uint64_t{1} << (in.type.bits - 1));
  }
  if (in.saturate) value = Saturate(value);
  if (in.ftz && in.type == kF32) value = Flush(static_cast<float>(value));
  return FloatBits(in.type, value);
}

void Convert(Warp& warp, const Instruction& in, uint32_t lanes) {
  warp.Write(in.operands[0], lanes, [&](int lane) -> uint64_t {
    if ((lanes >> lane & 1) == 0) return 0;
    const auto one = [&](Operand operand) {
      return ConvertOne(
          in, operand.wide ? warp.Read<uint64_t>(operand)[lane] : warp.Read(operand)[lane]);
    };
    return in.type.packed ? one(in.operands[1]) << 16 | one(in.operands[2]) : one(in.operands[1]);
  });
}

template <typename Source>
void Resize(Warp& warp, const Instruction& in, uint32_t lanes) {
  const Values<Source> values = warp.Read<Source>(in.operands[1]);
  warp.Write(in.operands[0], lanes, [=, from = in.source, to = in.type](int lane) {
    return Extend(to, Extend(from, values[lane]));
  });
}

Handler QuickFromF32(const Instruction& in) {
  if (in.type == kF32 && in.saturate && in.mode != kToWhole) {
    return Lanewise([](float a) { return Saturate(a); });
  }
  if (in.saturate) return nullptr;
  if (in.type == Type{Type::kSigned, 32} && !in.operands[0].wide) {
    return Lanewise([](float a) {
      const double whole = std::isnan(a) ? 0 : std::nearbyint(a);
      return static_cast<int32_t>(std::clamp(whole, -0x1p31, 0x1p31 - 1));
    });
  }
  if (in.type == kF32 && in.mode == kToWhole)
    return Lanewise([](float a) { return std::nearbyint(a); });
  if (in.type == kF64) return Lanewise([](float a) -> double { return a; });
  if (in.rounding != FE_TONEAREST || in.type.bits != 16 || !in.type.is_float()) return nullptr;
  if (in.type == kF16) return Lanewise([](float a) { return ToF16(a); });
  if (in.type == kBf16) return Lanewise([](float a) { return ToBf16(a); });
  if (in.type.kind == Type::kFloat) {
    return Lanewise([](float a, float b) { return ToF16(a) << 16 | ToF16(b); });
  }
  return Lanewise([](float a, float b) { return ToBf16(a) << 16 | ToBf16(b); });
}

Handler Quick(const Instruction& in) {
  if (in.ftz) return nullptr;
  if (in.source == kF32) return QuickFromF32(in);
  if (in.saturate) return nullptr;
  if (in.source.is_integer() && in.type.is_integer()) {
    return in.source.bits == 64 ? Resize<uint64_t> : Resize<uint32_t>;
  }
  if (in.type != kF32) return nullptr;
  if (in.source == kF16) return Lanewise([](uint32_t a) { return FromF16(a); });
  if (in.source == kBf16) return Lanewise([](uint32_t a) { return FromBf16(a); });
  if (in.source == kF64) return Lanewise([](double a) { return static_cast<float>(a); });
  return ForInteger(
      in.source, []<typename T>(T) { return Lanewise([](T a) { return static_cast<float>(a); }); });
}

}  // namespace

long double ValueOf(Type type, uint64_t bits) {
  if (type.kind == Type::kSigned) return static_cast<int64_t>(Extend(type, bits));
  if (type.is_integer()) return Extend(type, bits);
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return type.kind == Type::kBfloat ? FromBf16(bits) : FromF16(bits);
}

uint64_t FloatBits(Type type, long double value) {
  if (type.bits == 64) return std::bit_cast<uint64_t>(static_cast<double>(value));
  if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  const bool is_bf16 = type.kind == Type::kBfloat;
  if (std::isfinite(value) && value != 0) {
    // Rounds once, to the type's spacing. What follows is then exact.
    const int spacing = std::max(std::ilogb(value), is_bf16 ? -126 : -14) - (is_bf16 ? 7 : 10);
    value = std::ldexp(std::rint(std::ldexp(value, -spacing)), spacing);
    const int mode = std::fegetround();
    const bool overflows = mode == FE_TONEAREST || mode == (value > 0 ? FE_UPWARD : FE_DOWNWARD);
    const long double most = is_bf16 ? FromBf16(0x7F7F) : FromF16(0x7BFF);
    if (std::abs(value) > most) value = std::copysign(overflows ? HUGE_VALL : most, value);
  }
  return is_bf16 ? ToBf16(static_cast<float>(value)) : ToF16(static_cast<float>(value));
}

Handler DecodeConvert(Opcode& op, Instruction& in) {
  if (op.name() != "cvt" || in.type.bits < 8 || in.source.bits < 8) return nullptr;
  if (op.TakeRounding(in, true)) in.mode = kToWhole;
  op.TakeRounding(in);
  in.ftz = op.Take("ftz");
  in.saturate = op.Take("sat");
  const Handler quick = Quick(in);
  return quick != nullptr ? quick : Convert;
}

}  // namespace gpusim
