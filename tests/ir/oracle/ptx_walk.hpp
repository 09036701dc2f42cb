#pragma once

#include "walk.hpp"

// Runs every thread of a kernel of PTX, as walk.hpp does for LLVM IR. It shares no code with the
// reader of PTX, and knows only the instructions that nvcc gives the tests' kernels.

namespace strideguard::oracle {

/// A float, and what is loaded from shared memory, is a hash of the seed. `parameters` says which
/// arguments are pointers. Throws std::invalid_argument for an instruction that it does not know.
class PtxWalker {
 public:
  PtxWalker(std::string_view ptx, const std::string& kernel, std::vector<ParameterKind> parameters);

  const std::vector<ParameterKind>& parameters() const { return parameters_; }
  Walk walk(const WalkedLaunch& launch) const;

 private:
  std::vector<ParameterKind> parameters_;
  std::shared_ptr<const struct PtxProgram> program_;
};

}  // namespace strideguard::oracle
