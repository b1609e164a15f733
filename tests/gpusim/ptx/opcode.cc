#include "tests/gpusim/ptx/opcode.h"

#include <algorithm>

namespace gpusim {

Type ParseType(std::string_view name) {
  if (name == "pred") return {Type::kPredicate, 1};
  if (name == "bf16" || name == "bf16x2") return {Type::kBfloat, 16, name.ends_with("x2")};
  if (name == "f16x2") return {Type::kFloat, 16, true};
  const size_t kind = std::string_view("busf").find(name.substr(0, 1));
  if (name.empty() || kind == std::string_view::npos) return {};
  uint8_t bits = 8;
  for (const char* digits : {"8", "16", "32", "64"}) {
    if (name.substr(1) == digits) return {static_cast<Type::Kind>(Type::kBits + kind), bits};
    bits *= 2;
  }
  return {};
}

Opcode::Opcode(std::string_view text) : name_(text.substr(0, text.find('.'))) {
  for (text.remove_prefix(name_.size()); !text.empty();) {
    const std::string_view word = text.substr(1, text.find('.', 1) - 1);
    text.remove_prefix(word.size() + 1);
    if (const Type type = ParseType(word); type.kind != Type::kNone) {
      types_.push_back(type);
    } else {
      modifiers_.push_back(word);
    }
  }
}

bool Opcode::Take(std::string_view modifier) { return std::erase(modifiers_, modifier) != 0; }

int Opcode::TakeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (Take(choice)) return &choice - choices.begin();
  }
  return -1;
}

bool Opcode::TakeRounding(Instruction& in, bool to_integer) {
  constexpr int16_t kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const int mode =
      to_integer ? TakeOneOf({"rni", "rzi", "rmi", "rpi"}) : TakeOneOf({"rn", "rz", "rm", "rp"});
  if (mode >= 0) in.rounding = kModes[mode];
  return mode >= 0;
}

namespace {

void RunRounded(Warp& warp, const Instruction& in, uint32_t lanes) {
  std::fesetround(in.rounding);
  in.inner(warp, in, lanes);
  std::fesetround(FE_TONEAREST);
}

}  // namespace

bool Decode(std::string_view text, Instruction& in) {
  const Opcode whole(text);
  in.type = whole.type();
  in.source = whole.type(1);
  for (const auto decoder : {DecodeMove, DecodeMemory, DecodeConvert, DecodeWarp, DecodeMatrix,
                             DecodeInteger, DecodeFloat}) {
    Opcode op = whole;
    Instruction decoded = in;
    decoded.run = decoder(op, decoded);
    if (decoded.run == nullptr || !op.all_taken()) continue;
    in = decoded;
    if (in.rounding != FE_TONEAREST) {
      in.inner = in.run;
      in.run = RunRounded;
    }
    return true;
  }
  return false;
}

}  // namespace gpusim
