#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/argument.hpp>
#include <strideguard/finding.hpp>
#include <strideguard/ir/summary.hpp>

// The judge decides whether one launch of a kernel uses each tensor as its shape and strides allow.
// A grid can have billions of threads, so the judge cannot try them all.
//
// Its method is static bounds checking, with a search for a counterexample where the proof fails.
// Only a proof makes a pointer `safe`, and only a thread that is found, the witness, makes it
// `wrong`.
//
// For example, a kernel reads `x[i]` for each i below 2000, and x is float32 [250, 8]:
//   strides (8, 1)     safe      every read is within the view's 8000 bytes
//   strides (1, 0)     wrong     the view has 1000 bytes, and a thread reads at byte 4096
//   strides (1, 250)   suspect   every read is inside, but i runs past the 250 entries of axis 0
// docs/judge.md follows this example through every step.

namespace strideguard::ir {

using Triple = std::array<std::int64_t, 3>;

/// The largest grid. No GPU allows more, and the product of its sizes fits in 63 bits.
inline constexpr Triple max_blocks{(std::int64_t{1} << 31) - 1, 65535, 65535};

/// The largest alignment for which a kernel may test a pointer. Nothing else about an address
/// affects a judgement.
inline constexpr std::int64_t known_alignment = 256;

struct Launch {
  Triple grid{1, 1, 1};
  Triple block{1, 1, 1};
  /// One for each parameter. An absent pointer is null, and an absent integer is not known.
  std::span<const Argument> arguments{};
  /// Integers that the caller gave and the compiler has folded in, any of which may be a stride.
  std::span<const std::int64_t> constants{};
};

/// A thread that makes a faulty access.
struct Witness {
  Triple block{};
  Triple thread{};
  std::int64_t offset = 0;  ///< In bytes from the pointer.
  std::int64_t width = 0;
};

/// The verdict on one pointer.
struct Ruling {
  std::size_t argument = 0;
  Verdict verdict = Verdict::safe;
  Rule rule = Rule::layout;
  std::string reason{};  ///< A sentence, or empty if the verdict is `safe`.
  std::string line{};    ///< The source line of the access.
  std::optional<Witness> witness{};
  /// Nothing speaks against the strides, though a loaded value may leave the bounds open.
  bool agrees = true;
  /// The accesses fit these strides, and would fit a contiguous tensor as well.
  bool is_ambiguous = false;

  bool is_error() const { return verdict >= Verdict::suspect; }
};

struct Judgement {
  Verdict verdict = Verdict::safe;  ///< The worst, and not safe if some pointer is hidden.
  std::vector<Ruling> rulings;      ///< One for each pointer, in order.
};

/// Judges each pointer of a launch. Throws InvalidArgument if the arguments, the grid or the block
/// do not suit the kernel.
Judgement judge(const Summary& summary, const Launch& launch);

/// The bits of a pointer's address, or of a scalar, that a judgement may depend on. Besides these
/// it depends only on the grid, the block, the constants and each tensor's layout.
std::uint64_t relevant_bits_of(const Formal& formal);

/// Whether the views have real addresses or are metadata only, as those of a dump are. A finding
/// shows only a real address.
enum class Addresses : std::uint8_t { real, made_up };

/// A ruling as a finding: an error for `wrong` and `suspect`, and a note for `undecided`.
Finding to_finding(const Ruling& ruling, const Launch& launch, std::string name,
                   Addresses addresses);

inline constexpr std::string_view hidden_pointers_text =
    "The kernel also reaches memory through a struct, a descriptor or a pointer that it loads, "
    "which cannot be judged.";

}  // namespace strideguard::ir
