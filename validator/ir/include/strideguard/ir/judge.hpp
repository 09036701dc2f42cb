#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/argument.hpp>
#include <strideguard/detail/origin.hpp>
#include <strideguard/finding.hpp>
#include <strideguard/ir/summary.hpp>

// The judge decides whether one launch of a kernel uses each tensor as its shape and strides allow.
// A grid can have billions of threads, so the judge cannot try them all.
//
// It asks two questions of each pointer. Its *bounds* hold if every access is inside the view. Its
// *layout* holds if each access reaches the element that it would reach if all tensors were
// contiguous. Only a proof of both makes a pointer `safe`, and only a thread that is found outside,
// the witness, makes it `wrong`. Bounds with neither are `undecided`, and a layout with no proof is
// `suspect`.
//
// For example, a kernel reads `x[i]` for each i below 2000, and x is float32 [250, 8]:
//   strides (8, 1)     safe      every read is within the view's 8000 bytes
//   strides (1, 0)     wrong     the view has 1000 bytes, and a thread reads at byte 4096
//   strides (1, 250)   suspect   every read is inside, but i = 1 is x[1, 0] and not x[0, 1]
// docs/judge.md follows this example through every step.

namespace strideguard::ir {

using detail::Origin;
using Triple = std::array<std::int64_t, 3>;

/// The largest grid. No GPU allows more, and the product of its sizes fits in 63 bits.
inline constexpr Triple max_blocks{(std::int64_t{1} << 31) - 1, 65535, 65535};

/// The largest alignment for which a kernel may test a pointer. Nothing else about an address
/// affects a judgement.
inline constexpr std::int64_t known_alignment = 256;

/// What the user has said of a tensor.
enum class Trust : std::uint8_t {
  none,
  layout,  ///< The kernel is declared to handle its layout, so only its bounds are judged.
  all,     ///< It is waived. It is still judged, but its verdict stands in the way of no repair.
};

struct Launch {
  Triple grid{1, 1, 1};
  Triple block{1, 1, 1};
  /// One for each parameter, and then one for each of the `constants`. An absent pointer is null,
  /// and an absent integer is not known.
  std::span<const Argument> arguments{};
  std::size_t constants = 0;  ///< The caller's arguments that are no parameters of the IR.
  /// Each of these is empty, or has an entry for each argument.
  std::span<const Origin> origins{};
  std::span<const std::string> names{};
  std::span<const Trust> trust{};
  /// The two questions can be put to two versions of a kernel's code.
  bool wants_bounds = true;
  bool wants_layouts = true;
  bool wants_footprints = false;  ///< If not, each footprint allows anything.
  bool is_from_cpp = false;       ///< C++ states a stride at the launch, and has no waivers.
  /// If this is set, bounds that depend on loaded integers are settled by the values themselves. It
  /// gives the bytes of a view's whole byte range, or none if they cannot be had.
  std::function<std::vector<std::byte>(const View&)> read{};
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
  std::string advice{};             ///< What to do about it, if the rule's usual fix is not all.
  bool is_of_loaded_index = false;  ///< A replay has found it.

  bool is_error() const { return verdict >= Verdict::suspect; }
};

/// What a launch may do with one pointer. An access that no thread can make does not count.
struct Footprint {
  ByteRange bytes{};       ///< From the pointer. It is empty if there is no access.
  bool is_bounded = true;  ///< If not, any byte may be touched.
  bool has_stores = false;
  bool has_atomics = false;
};

struct Judgement {
  Verdict verdict = Verdict::safe;      ///< The worst, and not safe if some pointer is hidden.
  std::vector<Ruling> rulings;          ///< One for each pointer, in order.
  std::vector<Footprint> footprints{};  ///< One for each ruling.
  bool depends_on_values = false;       ///< It has asked to read a tensor.
};

/// Judges each pointer of a launch. Throws InvalidArgument if the arguments, the grid or the block
/// do not suit the kernel.
Judgement judge(const Summary& summary, const Launch& launch);

/// The bits of a pointer's address, or of a scalar, that a judgement may depend on. Besides these
/// it depends only on the grid, the block, the constants, the origins and each tensor's layout.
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
