#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "walk.hpp"

// The inline PTX through which Triton reaches global memory.

namespace strideguard::oracle {

/// An operand: `$n`, where the outputs are numbered before the inputs, or a number.
struct PtxOperand {
  bool is_register = false;
  std::int64_t value = 0;
};

struct PtxAccess {
  Touch::Kind kind = Touch::Kind::load;
  PtxOperand address{};
  std::int64_t displacement = 0;
  std::int64_t width = 0;  ///< Of all lanes together. PTX wants it aligned to that.
  std::optional<PtxOperand> predicate{};
  bool is_negated = false;
  std::optional<PtxOperand> source_size{};  ///< Of a cp.async, which reads only so many bytes.
};

struct Ptx {
  std::optional<PtxAccess> access{};
  /// What each output holds if the access is masked, where a `mov` says.
  std::vector<std::optional<PtxOperand>> fallbacks{};
  bool is_understood = true;  ///< It names global memory in no other way.
};

Ptx parse_ptx(const std::string& text, std::size_t outputs);

}  // namespace strideguard::oracle
