#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include <strideguard/allocator.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/policy.hpp>

namespace strideguard {

/// A grid, block or cluster. Unlike dim3 it keeps 64 bits, so that an oversized one is seen, not
/// cut.
struct Extents {
  Extents() = default;
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  constexpr Extents(X along_x, Y along_y = 1, Z along_z = 1)
      : x(widen(along_x)), y(widen(along_y)), z(widen(along_z)) {}
  /// From a dim3.
  template <class Dim3>
    requires requires(Dim3 dims) { dims.x + dims.y + dims.z; }
  constexpr Extents(const Dim3& dims) : Extents(dims.x, dims.y, dims.z) {}

  constexpr bool empty() const { return x == 0 || y == 0 || z == 0; }
  constexpr bool operator==(const Extents&) const = default;

  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;

 private:
  template <class Integer>
  static constexpr std::int64_t widen(Integer value) {
    return std::in_range<std::int64_t>(value) ? static_cast<std::int64_t>(value)
                                              : std::numeric_limits<std::int64_t>::max();
  }
};

/// Not std::source_location, with which GCC 12 cannot link a constant LaunchConfig from a header.
struct SourceLine {
  static constexpr SourceLine current(const char* file = __builtin_FILE(),
                                      int line = __builtin_LINE()) {
    return {file, line};
  }

  const char* file;
  int line;
};

namespace detail {

/// Takes no value. `<<<>>>` has shared memory in third place, so a third value without a name must
/// not become a cluster.
struct NameEachFieldAfterTheBlock {
  constexpr NameEachFieldAfterTheBlock() = default;
  template <class Value>
  NameEachFieldAfterTheBlock(const Value&) = delete;
};

}  // namespace detail

struct LaunchConfig {
  Extents grid{};  ///< An empty grid is checked, and then launches nothing.
  Extents block{};
  [[no_unique_address]] detail::NameEachFieldAfterTheBlock by_name_from_here{};
  std::optional<Extents> cluster{};  ///< In blocks.
  AnyInteger shared_bytes = 0;       ///< Above 48 KiB, the launcher opts the kernel in.
  Stream stream = nullptr;
  bool cooperative = false;
  bool programmatic = false;  ///< Programmatic dependent launch. A repaired launch drops it.
  /// An argument's own policy beats this one, which beats default_policy().
  std::optional<Policy> policy{};
  /// Refuse a repair that needs a larger copy of any one argument.
  std::optional<std::int64_t> max_copy_bytes{};
  Allocator* allocator = nullptr;  ///< For staging, in place of current_allocator().
  SourceLine where = SourceLine::current();
};

/// STRIDEGUARD_POLICY as it was when first needed, or else Policy::refuse.
/// Throws InvalidArgument if the variable names no policy.
Policy default_policy();

}  // namespace strideguard
