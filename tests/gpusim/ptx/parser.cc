// Turns one .entry into a Kernel.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <unordered_map>

#include "tests/gpusim/ptx/module.h"
#include "tests/gpusim/ptx/opcode.h"
#include "tests/gpusim/ptx/registers.h"

namespace gpusim {
namespace {

// Places a variable at the end of a segment, and gives its offset.
uint64_t Append(uint64_t& segment_bytes, const Declaration& variable) {
  const uint64_t alignment = std::max<uint64_t>(variable.alignment, 1);
  const uint64_t offset = (segment_bytes + alignment - 1) / alignment * alignment;
  segment_bytes = offset + variable.size;
  return offset;
}

class Parser {
 public:
  Parser(const Module& module, const std::string& name)
      : module_(module),
        lexer_(module.entries.at(name)),
        kernel_{.name = name, .ptx = module.ptx} {}

  Kernel Parse() {
    scopes_.emplace_back();
    ParseHeader();
    PlaceSharedVariables();
    lexer_.Expect("{");
    scopes_.emplace_back();
    while (scopes_.size() > 1) ParseStatement();
    if (!scopes_[0].branches.empty()) {
      lexer_.Fail("unknown label " + std::string(scopes_[0].branches[0].label));
    }
    Instruction last{.line = lexer_.line()};
    Decode("ret", last);
    kernel_.code.push_back(last);
    AssignRows(kernel_, registers_);
    return std::move(kernel_);
  }

 private:
  struct Branch {
    size_t instruction;
    std::string_view label;
  };

  struct Scope {
    std::unordered_map<std::string, Operand> names;
    std::unordered_map<std::string_view, int> labels;
    std::vector<Branch> branches;  // whose labels are still to be found
  };

  void ParseHeader() {
    lexer_.Expect("(");
    while (lexer_.Accept(".param")) {
      const Declaration parameter = Declaration::Parse(lexer_);
      const uint64_t offset = Append(kernel_.parameter_bytes, parameter);
      kernel_.parameters.push_back({offset, parameter.size});
      Name(parameter.name, Constant(offset));
      lexer_.Accept(",");
    }
    lexer_.Expect(")");
    while (lexer_.peek() != "{") {
      if (lexer_.Accept(".maxntid")) {
        kernel_.max_threads = lexer_.TakeNumber();
        while (lexer_.Accept(",")) kernel_.max_threads *= lexer_.TakeNumber();
      } else if (lexer_.Accept(".minnctapersm") || lexer_.Accept(".maxnreg")) {
        lexer_.TakeNumber();
      } else {
        lexer_.Fail("unknown directive " + std::string(lexer_.peek()));
      }
    }
  }

  // Looks ahead through the body, because the dynamic part starts where the static part ends.
  void PlaceSharedVariables() {
    Lexer ahead = lexer_;
    std::vector<Declaration> dynamic;
    uint64_t dynamic_alignment = 0;
    int depth = 0;
    do {
      const std::string_view token = ahead.Take();
      depth += token == "{" ? 1 : token == "}" ? -1 : 0;
      const auto outer = module_.shared.find(token);
      if (token != ".shared" && outer == module_.shared.end()) continue;
      const Declaration variable = token == ".shared" ? Declaration::Parse(ahead) : outer->second;
      if (variable.size == 0) {
        dynamic.push_back(variable);
        dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
      } else if (!scopes_[0].names.contains(std::string(variable.name))) {
        Name(variable.name, Constant(Append(kernel_.shared_bytes, variable)));
      }
    } while (depth > 0 && !ahead.peek().empty());
    const uint64_t offset = Append(kernel_.shared_bytes, {.alignment = dynamic_alignment});
    for (const Declaration& variable : dynamic) Name(variable.name, Constant(offset));
  }

  void ParseStatement() {
    if (lexer_.Accept("{")) {
      scopes_.emplace_back();
    } else if (lexer_.Accept("}")) {
      CloseScope();
    } else if (lexer_.Accept(".reg")) {
      ParseRegisters(lexer_.Take());
    } else if (lexer_.peek().starts_with(".reg.")) {
      ParseRegisters(lexer_.Take().substr(4));
    } else if (lexer_.Accept(".local") || lexer_.Accept(".param")) {
      const Declaration variable = Declaration::Parse(lexer_);
      Name(variable.name, Constant(Append(kernel_.local_bytes, variable)));
    } else if (lexer_.Accept(".shared") || lexer_.Accept(".pragma")) {
      lexer_.SkipPast(";");
    } else if (lexer_.peek() == ".loc") {
      lexer_.SkipLine();
    } else if (!lexer_.Accept(";")) {
      ParseInstruction();
    }
  }

  void CloseScope() {
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    for (const Branch& branch : scope.branches) {
      if (const auto label = scope.labels.find(branch.label); label != scope.labels.end()) {
        kernel_.code[branch.instruction].target = label->second;
      } else {
        scopes_.back().branches.push_back(branch);
      }
    }
  }

  void ParseRegisters(std::string_view type_name) {
    const Type type = ParseType(type_name.substr(type_name.empty() ? 0 : 1));
    if (type.kind == Type::kNone) lexer_.Fail("unknown register type " + std::string(type_name));
    do {
      const std::string name(lexer_.Take());
      if (lexer_.Accept("<")) {
        const uint64_t count = lexer_.TakeNumber();
        for (uint64_t i = 0; i < count; ++i) Name(name + std::to_string(i), Register(type.bits));
        lexer_.Expect(">");
      } else {
        Name(name, Register(type.bits));
      }
    } while (lexer_.Accept(","));
  }

  void ParseInstruction() {
    const Lexer start = lexer_;
    Instruction in{.line = lexer_.line()};
    in.guarded = lexer_.Accept("@");
    if (in.guarded) in.guard = ParseValue("");
    const std::string_view opcode = lexer_.Take();
    if (lexer_.Accept(":")) {
      scopes_.back().labels[opcode] = kernel_.code.size();
      return;
    }
    const std::string_view name = opcode.substr(0, opcode.find('.'));
    if (name == "call") {
      lexer_.SkipPast(";");
    } else if (name == "bra") {
      scopes_.back().branches.push_back({kernel_.code.size(), lexer_.Take()});
    } else {
      ParseOperands(opcode, in);
    }
    if (!Decode(opcode, in)) start.Fail("unknown instruction " + std::string(opcode));
    kernel_.code.push_back(in);
    int bytes = in.access_bytes;
    if (name == "cp" && in.count > 2) bytes = kernel_.constants[in.operands[2].row][0];
    if (bytes != 0 && (in.space == Space::kShared || in.space == Space::kGeneric)) {
      kernel_.smallest_shared_access = std::min(kernel_.smallest_shared_access, bytes);
    }
  }

  void ParseOperands(std::string_view opcode, Instruction& in) {
    const auto add = [&] {
      if (in.count == in.operands.size()) lexer_.Fail("too many operands");
      in.operands[in.count++] = ParseValue(opcode);
    };
    size_t addresses = 0;
    while (!lexer_.Accept(";")) {
      const bool first = in.count == 0;
      if (!first) lexer_.Expect(",");
      if (addresses < in.offsets.size() && lexer_.Accept("[")) {
        add();
        lexer_.Accept("+");
        const int64_t offset = lexer_.peek() == "]" ? 0 : lexer_.TakeNumber();
        if (offset != static_cast<int32_t>(offset)) lexer_.Fail("the offset is too large");
        in.offsets[addresses++] = offset;
        lexer_.Expect("]");
        continue;
      }
      const bool is_vector = lexer_.Accept("{");
      do {
        add();
      } while (lexer_.Accept(is_vector ? "," : "|"));
      if (is_vector) lexer_.Expect("}");
      if (first) in.results = in.count;
    }
  }

  Operand ParseValue(std::string_view opcode) {
    const bool negated = lexer_.Accept("!");
    const std::string_view token = lexer_.peek();
    if (token.find_first_of("-0123456789") == 0) return Constant(ParseLiteral(opcode));
    std::optional<Operand> operand = Find(std::string(token));
    if (!operand) lexer_.Fail("unknown name " + std::string(token));
    lexer_.Take();
    operand->negated = negated;
    return *operand;
  }

  uint64_t ParseLiteral(std::string_view opcode) {
    const bool negative = lexer_.Accept("-");
    const std::string token(lexer_.peek());
    const bool is_double = token.starts_with("0d") || token.starts_with("0D");
    if (!is_double && token.find('.') == std::string::npos) {
      return negative ? -lexer_.TakeNumber() : lexer_.TakeNumber();
    }
    // Such a literal takes the precision of the instruction that uses it.
    double value = is_double ? std::bit_cast<double>(lexer_.TakeNumber())
                             : std::strtod(std::string(lexer_.Take()).c_str(), nullptr);
    if (negative) value = -value;
    return opcode.ends_with("64") ? std::bit_cast<uint64_t>(value)
                                  : std::bit_cast<uint32_t>(static_cast<float>(value));
  }

  std::optional<Operand> Find(const std::string& name) {
    for (size_t i = scopes_.size(); i-- > 0;) {
      const auto found = scopes_[i].names.find(name);
      if (found != scopes_[i].names.end()) return found->second;
    }
    if (name == "_") return Register(64);
    if (name == "WARP_SZ") return Constant(kLanes);
    if (module_.addresses.contains(name)) return Constant(module_.addresses.at(name));
    const auto* special = std::find(kSpecialNames.begin(), kSpecialNames.end(), name);
    if (special == kSpecialNames.end()) return std::nullopt;
    kernel_.specials.push_back({static_cast<int>(special - kSpecialNames.begin()), Register(32)});
    return scopes_[0].names[name] = kernel_.specials.back().operand;
  }

  void Name(std::string_view name, Operand operand) {
    scopes_.back().names[std::string(name)] = operand;
  }

  Operand Register(int bits) {
    return {.row = registers_++, .wide = bits == 64, .predicate = bits == 1};
  }

  Operand Constant(uint64_t value) {
    const auto [at, is_new] = constant_rows_.try_emplace(value, kernel_.constants.size());
    if (is_new) {
      for (const uint64_t word : {value, value >> 32}) {
        std::fill_n(kernel_.constants.emplace_back().words, kLanes, static_cast<uint32_t>(word));
      }
    }
    return {.row = at->second, .constant = true, .wide = true};
  }

  const Module& module_;
  Lexer lexer_;
  Kernel kernel_;
  std::vector<Scope> scopes_;
  std::unordered_map<uint64_t, uint32_t> constant_rows_;
  uint32_t registers_ = 0;
};

}  // namespace

Kernel ParseKernel(const Module& module, const std::string& name) {
  return Parser(module, name).Parse();
}

}  // namespace gpusim
