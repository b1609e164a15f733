// Integer arithmetic, logic and bit fields.
#include <algorithm>

#include "tests/gpusim/ptx/opcode.h"
#include "tests/gpusim/ptx/warp.h"

namespace gpusim {
namespace {

using Name = std::string_view;

template <typename T>
constexpr uint32_t kBitsOf = 8 * sizeof(T);

template <typename T>
using Doubled = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t,
                       std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>>,
    std::conditional_t<sizeof(T) == 2, uint32_t,
                       std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>>>;

template <typename U>
U LowBits(uint32_t count) {
  return count >= kBitsOf<U> ? ~U{0} : (U{1} << count) - 1;
}

// Those whose low bits depend only on their operands' low bits, so that 32 bits serve for 16 and 1.
template <typename U>
Handler Wrapping(Name name, Opcode& op) {
  if (name == "add") return Lanewise([](U a, U b) { return a + b; });
  if (name == "sub") return Lanewise([](U a, U b) { return a - b; });
  if (name == "neg") return Lanewise([](U a) { return -a; });
  if (name == "and") return Lanewise([](U a, U b) { return a & b; });
  if (name == "or") return Lanewise([](U a, U b) { return a | b; });
  if (name == "xor") return Lanewise([](U a, U b) { return a ^ b; });
  if (name == "not") return Lanewise([](U a) { return ~a; });
  if (name == "shl") return Lanewise([](U a, uint32_t n) { return n < kBitsOf<U> ? a << n : 0; });
  if (name == "mul" && op.Take("lo")) return Lanewise([](U a, U b) { return a * b; });
  if (name == "mad" && op.Take("lo")) return Lanewise([](U a, U b, U c) { return a * b + c; });
  return nullptr;
}

template <typename T>
Handler Product(Name name, Opcode& op) {
  using W = Doubled<T>;
  if (op.Take("hi")) {
    if (name == "mul") return Lanewise([](T a, T b) -> T { return W{a} * b >> kBitsOf<T>; });
    return Lanewise([](T a, T b, T c) -> T { return (W{a} * b >> kBitsOf<T>)+c; });
  }
  if constexpr (sizeof(T) < 8) {
    if (!op.Take("wide")) return nullptr;
    if (name == "mul") return Lanewise([](T a, T b) { return W{a} * b; });
    return Lanewise([](T a, T b, W c) { return W{a} * b + c; });
  }
  return nullptr;
}

template <typename T>
T Divide(T a, T b) {
  if (b == 0) return static_cast<T>(-1);  // unspecified, but no trap
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -a;
  // Exact at this width, and it vectorises.
  if constexpr (sizeof(T) < 8) return static_cast<T>(static_cast<double>(a) / b);
  return a / b;
}

template <typename T>
T Extract(T a, uint32_t first, uint32_t length) {
  using U = std::make_unsigned_t<T>;
  first &= 255;
  length &= 255;
  const U kept = first < kBitsOf<T> ? LowBits<U>(std::min(length, kBitsOf<T> - first)) : 0;
  const U field = static_cast<U>(a) >> first % kBitsOf<T> & kept;
  const bool negative =
      std::is_signed_v<T> && length != 0 && (a >> std::min(first + length - 1, kBitsOf<T> - 1) & 1);
  return negative ? field | ~kept : field;
}

template <typename T>
Handler Typed(Name name, Opcode& op) {
  if (name == "mul" || name == "mad") return Product<T>(name, op);
  if (name == "min") return Lanewise([](T a, T b) { return a < b ? a : b; });
  if (name == "max") return Lanewise([](T a, T b) { return a > b ? a : b; });
  if (name == "div") return Lanewise([](T a, T b) { return Divide(a, b); });
  if (name == "rem") return Lanewise([](T a, T b) -> T { return a - Divide(a, b) * b; });
  if constexpr (sizeof(T) >= 4) {
    if (name == "bfe")
      return Lanewise([](T a, uint32_t b, uint32_t c) { return Extract(a, b, c); });
  }
  if constexpr (std::is_signed_v<T>) {
    if (name == "abs") return Lanewise([](T a) -> T { return a < 0 ? -a : a; });
    if (name == "shr") {
      return Lanewise([](T a, uint32_t n) -> T { return a >> std::min(n, kBitsOf<T> - 1); });
    }
  } else if (name == "shr") {
    return Lanewise([](T a, uint32_t n) -> T { return n < kBitsOf<T> ? a >> n : 0; });
  }
  return nullptr;
}

template <typename U>
Handler BitField(Name name, Opcode& op) {
  if (name == "popc") return Lanewise([](U a) { return std::popcount(a); });
  if (name == "clz") return Lanewise([](U a) { return std::countl_zero(a); });
  if (name == "bfind" && op.type().kind == Type::kUnsigned) {
    if (op.Take("shiftamt")) return Lanewise([](U a) { return a == 0 ? -1 : std::countl_zero(a); });
    return Lanewise([](U a) { return static_cast<int>(std::bit_width(a)) - 1; });
  }
  if (name == "brev") {
    return Lanewise([](U a) {
      U reversed = 0;
      for (; a != 0; a &= a - 1) reversed |= U{1} << (kBitsOf<U> - 1 - std::countr_zero(a));
      return reversed;
    });
  }
  if (name == "bfi") {
    return Lanewise([](U field, U base, uint32_t first, uint32_t length) {
      first &= 255;
      if (first >= kBitsOf<U>) return base;
      const U mask = LowBits<U>(length & 255) << first;
      return (base & ~mask) | (field << first & mask);
    });
  }
  return nullptr;
}

uint32_t Permute(uint32_t a, uint32_t b, uint32_t selectors) {
  const auto pick = [&](int i) {
    const uint32_t selector = selectors >> 4 * i;
    const uint32_t byte = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 255;
    return ((selector & 8) != 0 ? (byte >> 7) * 255 : byte) << 8 * i;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

uint32_t Lookup(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  const auto choose = [](uint32_t when, uint32_t yes, uint32_t no) {
    return (when & yes) | (~when & no);
  };
  const auto by_c = [&](int i) { return choose(c, -(table >> (i + 1) & 1), -(table >> i & 1)); };
  return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
}

template <typename A, typename B>
Handler Dot() {
  return Lanewise([](A a, B b, uint32_t sum) -> uint32_t {
    const auto term = [&](int shift) { return (a << shift >> 24) * (b << shift >> 24); };
    return sum + term(0) + term(8) + term(16) + term(24);
  });
}

template <bool kLeft, bool kClamp>
Handler Funnel() {
  return Lanewise([](uint32_t low, uint32_t high, uint32_t n) -> uint32_t {
    const uint64_t both = uint64_t{high} << 32 | low;
    n = kClamp ? std::min(n, 32U) : n & 31;
    return kLeft ? both << n >> 32 : both >> n;
  });
}

Handler WordOnly(Name name, Opcode& op) {
  using U = uint32_t;
  if (name == "prmt") return Lanewise([](U a, U b, U c) { return Permute(a, b, c); });
  if (name == "lop3") return Lanewise([](U a, U b, U c, U d) { return Lookup(a, b, c, d); });
  if (name == "bmsk" && op.Take("clamp")) {
    return Lanewise([](U first, U length) { return first < 32 ? LowBits<U>(length) << first : 0; });
  }
  if (name == "shf") {
    const bool left = op.TakeOneOf({"l", "r"}) == 0;
    if (op.TakeOneOf({"clamp", "wrap"}) == 0) {
      return left ? Funnel<true, true>() : Funnel<false, true>();
    }
    return left ? Funnel<true, false>() : Funnel<false, false>();
  }
  if (name == "dp4a") {
    const bool signed_b = op.type(1).kind == Type::kSigned;
    if (op.type().kind == Type::kSigned) return signed_b ? Dot<int, int>() : Dot<int, U>();
    return signed_b ? Dot<U, int>() : Dot<U, U>();
  }
  return nullptr;
}

}  // namespace

Handler DecodeInteger(Opcode& op, Instruction& in) {
  const Name name = op.name();
  if ((!in.type.is_integer() && in.type.kind != Type::kPredicate) || in.results != 1)
    return nullptr;
  for (const Operand operand : in.operands) {
    if (operand.negated) return nullptr;
  }
  const bool wide = in.type.bits == 64;
  Handler run = wide ? Wrapping<uint64_t>(name, op) : Wrapping<uint32_t>(name, op);
  if (!run) run = ForInteger(in.type, [&]<typename T>(T) { return Typed<T>(name, op); });
  if (!run) run = wide ? BitField<uint64_t>(name, op) : BitField<uint32_t>(name, op);
  return run ? run : WordOnly(name, op);
}

}  // namespace gpusim
