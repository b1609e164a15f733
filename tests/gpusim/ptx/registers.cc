#include "tests/gpusim/ptx/registers.h"

namespace gpusim {
namespace {

struct Life {
  int block = -1;  // of its first mention
  int last = -1;   // instruction
  bool is_temporary = false;
  int row = -1;
};

// Calls visit(operand, is_overwritten) for each register, those that are read first.
template <typename Visit>
void ForRegisters(Instruction& in, const Visit& visit) {
  if (in.guarded && !in.guard.constant) visit(in.guard, false);
  for (int i = in.count - 1; i >= 0; --i) {
    if (!in.operands[i].constant) visit(in.operands[i], i < in.results && !in.guarded);
  }
}

std::vector<Life> FindLives(std::vector<Instruction>& code, uint32_t registers) {
  std::vector<bool> is_target(code.size());
  for (const Instruction& in : code) {
    if (in.flow == Flow::kBranch) is_target[in.target] = true;
  }
  // A branch out of a block doesn't end it: what matters is that it has one way in.
  std::vector<Life> lives(registers);
  int block = 0;
  for (size_t pc = 0; pc < code.size(); ++pc) {
    if (is_target[pc]) ++block;
    ForRegisters(code[pc], [&](const Operand& operand, bool is_overwritten) {
      Life& life = lives[operand.row];
      if (life.block < 0) life = {.block = block, .is_temporary = is_overwritten};
      if (life.block != block) life.is_temporary = false;
      life.last = pc;
    });
  }
  return lives;
}

}  // namespace

void AssignRows(Kernel& kernel, uint32_t registers) {
  std::vector<Life> lives = FindLives(kernel.code, registers);
  std::vector<int> free_rows[2];  // narrow and wide
  const auto assign = [&](Operand& operand) {
    Life& life = lives[operand.row];
    std::vector<int>& free = free_rows[operand.wide];
    if (life.row < 0 && life.is_temporary && !free.empty()) {
      life.row = free.back();
      free.pop_back();
    } else if (life.row < 0) {
      life.row = kernel.rows;
      kernel.rows += operand.wide ? 2 : 1;
    }
    operand.row = life.row;
  };
  for (Special& special : kernel.specials) assign(special.operand);
  for (int pc = 0; pc < std::ssize(kernel.code); ++pc) {
    Instruction numbered = kernel.code[pc];
    ForRegisters(kernel.code[pc], [&](Operand& operand, bool) { assign(operand); });
    ForRegisters(numbered, [&](const Operand& operand, bool) {
      Life& life = lives[operand.row];
      if (!life.is_temporary || life.last != pc) return;
      free_rows[operand.wide].push_back(life.row);
      life.is_temporary = false;  // it may be mentioned twice here
    });
  }
}

}  // namespace gpusim
