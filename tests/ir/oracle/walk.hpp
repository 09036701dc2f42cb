#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Runs every thread of a launch, one after another, and records what it does to global memory.
// It is the judge's oracle, so it uses nothing from the project.

namespace strideguard::oracle {

using Triple = std::array<std::int64_t, 3>;

/// One access by one thread.
struct Touch {
  enum class Kind : std::uint8_t { load, store, atomic };

  std::size_t pointer = 0;  ///< The parameter's position.
  std::int64_t offset = 0;  ///< In bytes, as are `width` and `align`.
  std::int64_t width = 0;
  std::int64_t align = 1;
  Kind kind = Kind::load;
  Triple block{};
  Triple thread{};
  std::size_t address_id = 0;  ///< The same for accesses whose address is one value of the IR.
  bool is_run = false;         ///< Of a memcpy or memset, so that any part of it is an access too.
};

/// The integer of `width` bytes that lies at an offset from a pointer parameter.
using Memory =
    std::function<std::uint64_t(std::size_t pointer, std::int64_t offset, std::int64_t width)>;

struct WalkedLaunch {
  Triple grid{1, 1, 1};
  Triple block{1, 1, 1};
  /// An address or an integer for each parameter. Floats and structs are ignored, and those left
  /// off the end, such as Triton's scratch pointers, are not known.
  std::vector<std::int64_t> arguments{};
  Memory memory{};         ///< If empty, a hash of the seed and the place, from 0 to 7.
  std::uint64_t seed = 0;  ///< It also decides comparisons of floats.
  std::int64_t step_limit = 100'000'000;  ///< Instructions, over all threads.
};

struct Walk {
  std::vector<Touch> touches{};  ///< In order, with x the fastest axis of threads and blocks.
  std::string gave_up{};         ///< Why it stopped early, if it did. The touches so far are real.
  std::int64_t untracked = 0;    ///< Accesses left out, since their address or mask is not known.
  std::int64_t guesses = 0;      ///< Branches on an integer that is not known, decided by the seed.

  bool is_complete() const { return gave_up.empty() && untracked == 0 && guesses == 0; }
};

enum class ParameterKind : std::uint8_t { pointer, integer, other };

/// Integers wrap, whatever nsw and nuw promise. Floats and shared or local memory are not known,
/// and a store does not change what a later load gets.
class Walker {
 public:
  /// `kernel` is a symbol, and may be empty if there is one kernel. Throws std::invalid_argument.
  explicit Walker(std::string_view ir, std::string_view kernel = {});
  Walker(Walker&&) noexcept;
  ~Walker();

  std::vector<ParameterKind> parameters() const;
  Walk walk(const WalkedLaunch& launch) const;

 private:
  std::unique_ptr<const struct Program> program_;
};

/// The symbols of the kernels in some IR.
std::vector<std::string> kernel_names(std::string_view ir);

}  // namespace strideguard::oracle
