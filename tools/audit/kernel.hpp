#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/ir/judge.hpp>

#include "audit.hpp"

// Judging dumped tensors against a kernel's LLVM IR.

namespace strideguard::audit {

/// As they were typed.
struct KernelOptions {
  std::optional<std::string> path;
  std::optional<std::string> grid;
  std::optional<std::string> block;
  std::optional<std::string> arguments;
};

/// As JSON. Throws Error.
std::string inferred_contract(const KernelOptions& options);

class KernelCheck {
 public:
  /// Throws Error.
  explicit KernelCheck(const KernelOptions& options);

  std::size_t tensor_count() const;
  /// Adds verdicts and findings to the reports of one launch's files. Throws Error.
  void judge(std::span<AuditedFile* const> files);
  /// Empty if no launch was judged.
  std::string_view worst_verdict() const { return worst_ ? to_string(*worst_) : ""; }

 private:
  bool names_tensor(std::size_t position) const;
  /// Puts in the strides and sizes that --args names, and returns the origin of each argument.
  std::vector<ir::Origin> fill_in_stated(std::span<Argument> arguments) const;

  ir::Summary summary_;
  ir::Launch launch_;
  std::vector<std::string> words_;
  std::vector<Argument> scalars_;  ///< For each parameter; absent for a tensor.
  std::optional<Verdict> worst_;
};

}  // namespace strideguard::audit
