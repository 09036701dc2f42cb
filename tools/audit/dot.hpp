#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <strideguard/precision.hpp>

namespace strideguard::audit {

/// How two tensors are multiplied.
enum class Product : std::uint8_t {
  by_shapes,  ///< A dot product, unless only a matrix product can have the result's shape.
  matmul,     ///< x @ y
  linear,     ///< x @ y.T, as a Linear layer keeps its weight.
};

struct DotOptions {
  std::string x;
  std::string y;
  std::vector<std::int64_t> axes;  ///< None for all.
  std::optional<std::string> against;
  Summation summation;
  Product product = Product::by_shapes;
  std::optional<std::string> bias;
  std::optional<std::string> scale_x;
  std::optional<std::string> scale_y;
};

/// Each vector has an element for each sum, in row-major order. A matrix product is only judged,
/// and has no conditions or methods.
struct DotReport {
  struct MethodResults {
    Method method;
    std::vector<double> values;
    std::vector<double> bounds;
  };

  std::vector<std::string> inputs;  ///< Each one's name and layout.
  std::optional<Product> product;   ///< There is none for a dot product.
  detail::SumShape sums;
  std::vector<double> conditions;
  std::vector<MethodResults> methods;  ///< `exact` first.
  std::optional<Comparison> comparison;
};

/// Throws Error for operands that cannot be read, or do not fit each other.
DotReport compute_dot(const DotOptions& options);

void write_text(std::ostream& out, const DotReport& report);
void write_json(std::ostream& out, const DotReport& report);

}  // namespace strideguard::audit
