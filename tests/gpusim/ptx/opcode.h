// An instruction's name and modifiers, and the decoders that turn them into a handler.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "tests/gpusim/ptx/kernel.h"

namespace gpusim {

// Of kind kNone if `name`, which has no dot, is not a type.
Type ParseType(std::string_view name);

// A decoder takes the modifiers that it honours. One left over makes the instruction unknown.
class Opcode {
 public:
  explicit Opcode(std::string_view text);

  std::string_view name() const { return name_; }
  Type type(size_t index = 0) const { return index < types_.size() ? types_[index] : Type{}; }
  bool all_taken() const { return modifiers_.empty(); }

  bool Take(std::string_view modifier);
  // The place in `choices` of the one that was there, or -1.
  int TakeOneOf(std::initializer_list<std::string_view> choices);
  // Takes .rn, .rz, .rm or .rp, or with `to_integer` their forms in -i.
  bool TakeRounding(Instruction& in, bool to_integer = false);

 private:
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  std::vector<Type> types_;
};

// Each gives null for an instruction that is not of its family. `in` arrives with its operands.
Handler DecodeInteger(Opcode& op, Instruction& in);
Handler DecodeFloat(Opcode& op, Instruction& in);
Handler DecodeConvert(Opcode& op, Instruction& in);
Handler DecodeMove(Opcode& op, Instruction& in);
Handler DecodeMemory(Opcode& op, Instruction& in);
Handler DecodeWarp(Opcode& op, Instruction& in);
Handler DecodeMatrix(Opcode& op, Instruction& in);

// Fills in `in`. False if the instruction is unknown.
bool Decode(std::string_view text, Instruction& in);

}  // namespace gpusim
