#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <strideguard/difference.hpp>

namespace strideguard::audit {

/// One name, and what the two sides have under it.
struct TensorDiff {
  enum class Status : std::uint8_t {
    same,
    other_layout,  ///< The same values, with other strides or another dtype.
    no_values,     ///< Neither side has any.
    within_tolerance,
    different,
    only_in_a,
    only_in_b,
  };

  std::string name;
  Status status = Status::same;
  std::string a{};  ///< Each side's dtype, shape and strides.
  std::string b{};
  std::string part{};  ///< Of a sparse, nested or quantised tensor: the part that differs.
  /// There is none if the values are the same, or cannot be compared one by one.
  std::optional<Difference> difference{};
  std::string cause{};

  bool fails() const { return status >= Status::different; }
};

struct DiffReport {
  std::string a;
  std::string b;
  double tolerance = 0;
  std::vector<TensorDiff> tensors{};   ///< In A's order, and then those that only B has.
  std::optional<std::size_t> first{};  ///< The first that is different.
  /// The one whose relative difference is the largest multiple of any before it, if that is
  /// tenfold.
  std::optional<std::size_t> jump{};
  double before_jump = 0;  ///< The largest relative difference before that one.
};

/// Throws Error if either path cannot be read, or no tensor has values to compare.
DiffReport compare_dumps(const std::string& a, const std::string& b, double tolerance);

void write_text(std::ostream& out, const DiffReport& report);
void write_json(std::ostream& out, const DiffReport& report);

}  // namespace strideguard::audit
