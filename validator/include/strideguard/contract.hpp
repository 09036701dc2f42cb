#pragma once

#include <span>
#include <string>
#include <vector>

#include <strideguard/declare.hpp>
#include <strideguard/parameter.hpp>

namespace strideguard {

/// What a kernel needs of its arguments, in the order of its parameters.
class Contract {
 public:
  /// The most names that the shapes of one contract can use.
  static constexpr int max_shape_names = 64;

  /// Throws InvalidArgument, naming the parameter, if the declarations do not hold together.
  Contract(std::string kernel, std::vector<Parameter> parameters);

  const std::string& kernel() const { return kernel_; }
  std::span<const Parameter> parameters() const { return parameters_; }

 private:
  std::string kernel_;
  std::vector<Parameter> parameters_;
};

}  // namespace strideguard
