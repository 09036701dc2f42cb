#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <strideguard/declare.hpp>
#include <strideguard/detail/fast_check.hpp>
#include <strideguard/parameter.hpp>

namespace strideguard {

/// What a kernel needs of its arguments, in the order of its parameters.
class Contract {
 public:
  /// The most names that the shapes of one contract can use.
  static constexpr int max_shape_names = 64;

  /// Throws InvalidArgument, naming the parameter, if the declarations do not hold together.
  Contract(const std::string& kernel, std::vector<Parameter> parameters);

  const std::string& kernel() const { return kernel_; }
  std::span<const Parameter> parameters() const { return parameters_; }
  const detail::FastCheck& fast_check() const { return fast_check_; }

  /// A sentence for each name in its shapes that is used only once, and so may be misspelt.
  std::vector<std::string> warnings() const;

  bool has_lists() const { return has_lists_; }
  /// The contract with each list "x" replaced by members "x.0", "x.1" and so on. Members go with
  /// those of the same index in other lists; so do names and dtype variables that only lists use.
  [[nodiscard]] Contract with_lists_of(std::size_t length) const;

 private:
  struct Resolved {};
  Contract(Resolved, std::string kernel, std::vector<Parameter> parameters);

  std::string kernel_;
  std::vector<Parameter> parameters_;
  detail::FastCheck fast_check_;
  bool has_lists_;
};

}  // namespace strideguard
