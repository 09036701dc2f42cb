#include "read/ptx/opcodes.hpp"

#include <algorithm>
#include <charconv>

// The families of instructions that opcodes.hpp knows.

namespace strideguard::ir {
namespace {

bool is_any(const PtxStatement& instruction, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view each) { return instruction.is(each); });
}

/// The state spaces that an opcode names, in order. A copy names its destination first.
std::vector<std::string_view> spaces_of(const PtxStatement& instruction) {
  std::vector<std::string_view> spaces;
  for (const std::string_view part : instruction.opcode) {
    const std::string_view space = part.substr(0, part.find(':'));
    if (space == "global" || space == "shared" || space == "local" || space == "const" ||
        space == "param")
      spaces.push_back(space);
  }
  return spaces;
}

/// The bytes that an opcode moves: 16 for "v4.b32", 4 for "bf16x2", and 0 if it names no type.
std::int64_t width_of(const PtxStatement& instruction) {
  std::int64_t lanes = 1;
  std::int64_t bits = 0;
  for (const std::string_view part : instruction.opcode) {
    const std::string_view letters = part.substr(0, part.find_first_of("0123456789"));
    std::uint8_t number = 0;
    const auto [end, error] = std::from_chars(part.begin() + letters.size(), part.end(), number);
    const std::string_view rest(end, part.end());
    if (error != std::errc{} || (!rest.empty() && rest != "x2")) continue;
    if (letters == "v") lanes = number;
    if (letters == "b" || letters == "u" || letters == "s" || letters == "f" || letters == "bf")
      bits = rest.empty() ? number : 2 * number;
  }
  return lanes * bits / 8;
}

std::optional<PtxAccess> copy_of(const PtxStatement& instruction) {
  const std::vector<std::string_view> spaces = spaces_of(instruction);
  if (spaces.size() != 2 || spaces[0] == spaces[1] || instruction.has("tensor") ||
      instruction.operands.size() < 3)
    return std::nullopt;
  const bool writes = spaces[0] == "global";
  return PtxAccess{.kind = !writes                     ? Access::Kind::load
                           : instruction.has("reduce") ? Access::Kind::atomic
                                                       : Access::Kind::store,
                   .address = writes ? 0U : 1U,
                   .size = 2,
                   .is_bulk = instruction.has("bulk"),
                   .may_skip_bytes = instruction.has("cp_mask") || instruction.has("ignore_oob")};
}

std::optional<PtxAccess> transfer_of(const PtxStatement& instruction) {
  PtxAccess access{.width = width_of(instruction)};
  if (is_any(instruction, {"ld", "ldu", "multimem.ld_reduce"})) {
    access.address = 1;
  } else if (is_any(instruction, {"st", "multimem.st"})) {
    access.kind = Access::Kind::store;
  } else if (is_any(instruction, {"atom", "red", "multimem.red"})) {
    access.kind = Access::Kind::atomic;
    access.address = instruction.is("atom") ? 1 : 0;
  } else {
    return std::nullopt;
  }
  const auto is_address = [](const PtxOperand& each) {
    return each.kind == PtxOperand::Kind::address;
  };
  if (access.width == 0 || instruction.operands.size() < 2 ||
      std::ranges::count_if(instruction.operands, is_address) != 1)
    return std::nullopt;
  access.may_skip_bytes = access.kind != Access::Kind::atomic &&
                          std::ranges::count(instruction.operands[1 - access.address].parts, "_",
                                             &PtxOperand::name) > 0;
  return access;
}

}  // namespace

std::optional<PtxAccess> access_of(const PtxStatement& instruction) {
  const bool is_copy =
      is_any(instruction, {"cp.async.ca", "cp.async.cg", "cp.async.bulk", "cp.reduce.async.bulk"});
  const std::optional<PtxAccess> access = is_copy ? copy_of(instruction) : transfer_of(instruction);
  if (!access) return std::nullopt;
  const PtxOperand& address = instruction.operands[access->address];
  const bool is_plain =
      address.kind == PtxOperand::Kind::address && !address.name.empty() && address.parts.empty();
  return is_plain ? access : std::nullopt;
}

bool may_reach_global(const PtxStatement& instruction) {
  if (is_any(instruction, {"mbarrier", "cp.async.mbarrier", "ldmatrix", "stmatrix", "tcgen05"}))
    return false;
  const std::vector<std::string_view> spaces = spaces_of(instruction);
  return spaces.empty() || std::ranges::count(spaces, "global") > 0;
}

bool is_hint(const PtxStatement& instruction) {
  return is_any(instruction, {"prefetch", "prefetchu", "cp.async.bulk.prefetch", "applypriority",
                              "fence", "membar"});
}

bool is_collective(const PtxStatement& instruction) {
  return is_any(instruction, {"shfl", "vote", "match", "redux", "mma", "wmma", "wgmma", "movmatrix",
                              "elect", "activemask", "bar", "barrier"});
}

bool is_arithmetic(const PtxStatement& instruction) {
  return is_any(
      instruction,
      {"fma",   "mul",  "add",  "sub",   "mov",   "cvt",      "setp",  "selp",  "mad",  "div",
       "rem",   "abs",  "neg",  "min",   "max",   "rcp",      "sqrt",  "rsqrt", "sin",  "cos",
       "lg2",   "ex2",  "tanh", "set",   "slct",  "copysign", "testp", "and",   "or",   "xor",
       "not",   "cnot", "lop3", "shl",   "shr",   "shf",      "prmt",  "popc",  "clz",  "brev",
       "bfind", "bfe",  "bfi",  "mul24", "mad24", "sad",      "dp4a",  "dp2a",  "szext"});
}

bool has_results(const PtxStatement& instruction) {
  const bool waits =
      is_any(instruction, {"bar", "barrier", "nanosleep"}) && !instruction.has("red");
  return !waits && !instruction.operands.empty() &&
         instruction.operands[0].kind != PtxOperand::Kind::address;
}

}  // namespace strideguard::ir
