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

namespace strideguard::ir {

using Triple = std::array<std::int64_t, 3>;

/// No GPU allows more, and the product fits in 63 bits.
inline constexpr Triple max_blocks{(std::int64_t{1} << 31) - 1, 65535, 65535};

/// A kernel may test a pointer's alignment up to this. Nothing else of an address is looked at.
inline constexpr std::int64_t known_alignment = 256;

struct Launch {
  Triple grid{1, 1, 1};
  Triple block{1, 1, 1};
  /// One for each parameter. An absent pointer is null, and an absent integer is not known.
  std::span<const Argument> arguments{};
  /// Integers that the caller gave and the compiler has folded in, any of which may be a stride.
  std::span<const std::int64_t> constants{};
};

/// From the best to the worst.
enum class Verdict : std::uint8_t { safe, undecided, suspect, wrong };

std::string_view to_string(Verdict verdict);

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
  std::string reason{};  ///< A sentence, unless it is safe.
  std::string line{};    ///< Of the access, in the kernel.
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

/// Throws InvalidArgument if the arguments are not of the kinds that the kernel takes.
Judgement judge(const Summary& summary, const Launch& launch);

/// Appends all that a judgement depends on, so that launches with equal keys have equal ones.
void append_key(const Summary& summary, const Launch& launch, std::vector<std::int64_t>& key);

/// Those of a dump are made up, and are not shown.
enum class Addresses : std::uint8_t { real, on_paper };

/// An error for `wrong` and `suspect`, and a note for `undecided`.
Finding to_finding(const Ruling& ruling, const Launch& launch, std::string name,
                   Addresses addresses);

inline constexpr std::string_view hidden_pointers_text =
    "The kernel also reaches memory through a struct, a descriptor or a pointer that it loads, "
    "which cannot be judged.";

}  // namespace strideguard::ir
