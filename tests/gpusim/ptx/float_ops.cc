// Floating-point arithmetic. An approximate instruction gives the C library's result, which is
// within the error that PTX allows.
#include "tests/gpusim/ptx/floats.h"
#include "tests/gpusim/ptx/opcode.h"
#include "tests/gpusim/ptx/warp.h"

namespace gpusim {
namespace {

template <typename T>
T Canonical(T value) {
  if constexpr (sizeof(T) == 4) return std::isnan(value) ? std::bit_cast<float>(0x7FFFFFFF) : value;
  return value;
}

// Each function takes three operands and may ignore the last two, which then name row 0.
template <typename T, typename Function>
void Arithmetic(Warp& warp, const Instruction& in, uint32_t lanes) {
  const Values<T> a = warp.Read<T>(in.operands[1]);
  const Values<T> b = warp.Read<T>(in.operands[2]);
  const Values<T> c = warp.Read<T>(in.operands[3]);
  if (!in.ftz && !in.saturate) {
    warp.Write(in.operands[0], lanes,
               [=](int i) { return Canonical<T>(Function()(a[i], b[i], c[i])); });
    return;
  }
  warp.Write(in.operands[0], lanes, [=, ftz = in.ftz, saturate = in.saturate](int i) {
    const auto flush = [=](T x) { return ftz ? Flush(x) : x; };
    const T result = flush(Function()(flush(a[i]), flush(b[i]), flush(c[i])));
    return saturate ? Saturate(result) : Canonical(result);
  });
}

template <typename T, typename Function>
Handler Of(Function) {
  return Arithmetic<T, Function>;
}

// A number wins over NaN, and -0 is below +0.
template <typename T>
T Min(T a, T b) {
  const T least = a < b || std::isnan(b) ? a : b;
  return a == b && std::copysign(T{1}, a) < 0 ? a : least;
}

template <typename T>
Handler Choose(std::string_view name, Opcode& op) {
  if (name == "add") return Of<T>([](T a, T b, T) { return a + b; });
  if (name == "sub") return Of<T>([](T a, T b, T) { return a - b; });
  if (name == "mul") return Of<T>([](T a, T b, T) { return a * b; });
  if (name == "fma" || name == "mad") return Of<T>([](T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "min") return Of<T>([](T a, T b, T) { return Min(a, b); });
  if (name == "max") return Of<T>([](T a, T b, T) { return -Min(-a, -b); });
  if (name == "neg") return Of<T>([](T a, T, T) { return -a; });
  if (name == "abs") return Of<T>([](T a, T, T) { return std::abs(a); });
  if (name == "copysign") return Lanewise([](T a, T b) { return std::copysign(b, a); });
  const bool approximate = op.Take("approx");
  if (name == "div" && approximate) {
    // It multiplies by a reciprocal, which is zero for a divisor above 2^126.
    return Of<T>([](T a, T b, T) { return std::abs(b) > 0x1p126F ? a * Flush(1 / b) : a / b; });
  }
  op.Take("full");
  if (name == "div") return Of<T>([](T a, T b, T) { return a / b; });
  if (name == "rcp") return Of<T>([](T a, T, T) { return 1 / a; });
  if (name == "sqrt") return Of<T>([](T a, T, T) { return std::sqrt(a); });
  if (name == "rsqrt") return Of<T>([](T a, T, T) { return 1 / std::sqrt(a); });
  if constexpr (sizeof(T) == 4) {
    if (name == "ex2") return Of<T>([](T a, T, T) { return std::exp2(a); });
    if (name == "lg2") return Of<T>([](T a, T, T) { return std::log2(a); });
    if (name == "sin") return Of<T>([](T a, T, T) { return std::sin(a); });
    if (name == "cos") return Of<T>([](T a, T, T) { return std::cos(a); });
    if (name == "tanh") return Of<T>([](T a, T, T) { return std::tanh(a); });
  }
  return nullptr;
}

enum HalfMode : uint8_t { kHalfAdd, kHalfSub, kHalfMul, kHalfFma };

void HalfArithmetic(Warp& warp, const Instruction& in, uint32_t lanes) {
  warp.Write(in.operands[0], lanes, [&](int lane) {
    uint32_t result = 0;
    for (int shift = 0; shift <= (in.type.packed ? 16 : 0); shift += 16) {
      const auto operand = [&](int i) {
        return ValueOf(in.type, warp.Read(in.operands[i])[lane] >> shift);
      };
      const long double a = operand(1);
      const long double b = in.mode == kHalfSub ? -operand(2) : operand(2);
      const long double value = in.mode == kHalfFma   ? a * b + operand(3)
                                : in.mode == kHalfMul ? a * b
                                                      : a + b;
      result |= FloatBits(in.type, value) << shift;
    }
    return result;
  });
}

}  // namespace

Handler DecodeFloat(Opcode& op, Instruction& in) {
  if (!in.type.is_float()) return nullptr;
  op.TakeRounding(in);
  if (in.type.bits == 16) {
    in.mode = kHalfAdd;
    for (const char* name : {"add", "sub", "mul", "fma"}) {
      if (op.name() == name) return HalfArithmetic;
      ++in.mode;
    }
    return nullptr;
  }
  in.ftz = op.Take("ftz");
  in.saturate = op.Take("sat");
  return in.type.bits == 32 ? Choose<float>(op.name(), op) : Choose<double>(op.name(), op);
}

}  // namespace gpusim
