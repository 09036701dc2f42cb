#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/error.hpp>
#include <strideguard/ir/expression.hpp>

// A summary says what a kernel does with memory, for any launch. Reading IR is slow and needs LLVM,
// so it is done once for a kernel, and each launch is judged from the summary alone.
//
// This is a procedure summary, as in symbolic execution. Each access has a pointer, an offset and a
// path condition, which says whether a thread makes the access. The last two are expressions in the
// ids, the scalars and the loop counters.
//
// For example, `if (i < n) out[i] = x[i]` on floats, with i = 256 * block + thread, has two
// accesses:
//   load    4 bytes of x     at offset 4 * i   if i < n
//   store   4 bytes of out   at offset 4 * i   if i < n

namespace strideguard::ir {

/// A place in a kernel's arguments: a parameter, and a byte of it.
struct Field {
  std::size_t position = 0;
  std::int64_t offset = 0;

  friend auto operator<=>(const Field&, const Field&) = default;
};

/// One parameter of the kernel, or one field that it reads from a struct.
struct Formal {
  enum class Kind : std::uint8_t { pointer, integer, real, aggregate };

  std::string name;  ///< Empty if the IR has none.
  Kind kind = Kind::aggregate;
  int bits = 0;  ///< For a struct that is read by its fields, all of it.
  std::optional<Field> field{};

  // Pointers.
  bool is_read = false;
  bool is_written = false;
  bool is_shared = false;        ///< Written atomically, or at a loaded or unknown offset.
  bool is_gathered = false;      ///< Some offset uses a loaded value.
  bool has_plain_index = false;  ///< Some index is multiplied by no parameter.
  std::int64_t align = 1;        ///< The largest alignment that an access needs.
  std::string escape{};          ///< Where it goes that cannot be followed, if anywhere.

  // Integers.
  bool only_addresses = false;  ///< It reaches no comparison or stored value.
  bool matters = false;         ///< It reaches an offset, a path condition or a loop's test.
};

/// "a tensor", "an integer" and so on.
std::string_view to_string(Formal::Kind kind);

/// A test that must hold for a loop to go round again: `first + step * counter` against `limit`.
struct LoopTest {
  enum class Relation : std::uint8_t { below, at_most, above, at_least, differs };

  Relation relation = Relation::below;
  bool is_signed = true;
  Id first = 0;
  Id step = 0;
  Id limit = 0;
};

struct Loop {
  std::vector<LoopTest> tests;
  bool has_other_exits = false;
};

/// One load, store or atomic operation through a pointer parameter.
struct Access {
  enum class Kind : std::uint8_t { load, store, atomic };

  std::size_t pointer = 0;
  Kind kind = Kind::load;
  std::int64_t width = 0;  ///< In bytes, as are `align` and `offset`.
  std::int64_t align = 1;
  Id offset = 0;
  Id condition = 0;    ///< The path condition.
  std::string line{};  ///< "norm.py:31", if the IR says.
};

/// A byte that is stored depends on a byte that is loaded.
struct Dependence {
  std::size_t store = 0;
  std::int64_t stored_byte = 0;
  std::size_t load = 0;
  std::int64_t loaded_byte = 0;

  friend auto operator<=>(const Dependence&, const Dependence&) = default;
};

/// An integer parameter by which an index is multiplied on its way into an address.
struct Pitch {
  std::size_t pointer = 0;
  std::size_t scalar = 0;
  std::int64_t unit = 0;         ///< The bytes that one unit of it stands for.
  bool counts_elements = false;  ///< No step through that pointer is finer than `unit`.
};

struct Summary {
  std::string kernel;
  /// The kernel's own, without Triton's trailing scratch pointers, and then the fields in order.
  std::vector<Formal> parameters;
  std::optional<std::int64_t> threads;  ///< The size of a block, if the IR fixes it.
  Expressions expressions;
  std::vector<Loop> loops;
  std::vector<Access> accesses;
  std::vector<Pitch> pitches;
  std::vector<Pitch> shifts;  ///< Parameters that are added to an address with no index.
  /// The loaded bytes on which each stored byte depends. Nothing if a stored value also depends on
  /// an index, another thread or an earlier iteration.
  std::optional<std::vector<Dependence>> dependences;
  bool reads_variables =
      false;              ///< It loads from a global or constant variable, which the host may set.
  bool may_lock = false;  ///< The kernel uses what an atomic operation returns.
  bool has_hidden_pointers = false;  ///< It takes a pointer from a struct, a descriptor or memory.
  /// It reaches memory through a pointer that it loads, takes from a struct or gets as an integer.
  /// This is false if all that is hidden is a TMA descriptor that is a parameter.
  bool loads_pointers = false;
  /// The blocks that are launched for each of Triton's programs, as one cluster along x.
  std::int64_t blocks_per_program = 1;

  /// The number of the kernel's own parameters.
  std::size_t arity() const {
    return std::ranges::count_if(parameters, [](const Formal& each) { return !each.field; });
  }
};

/// IR, PTX or a binary that cannot be parsed or is too large, or a build without LLVM.
class UnreadableIr : public Error {
 public:
  using Error::Error;
};

inline constexpr std::size_t max_text_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_ptx_bytes = std::size_t{256} << 20;

/// Whether this build has LLVM.
bool can_read_ir();

/// Summarises a kernel from LLVM IR as text. `kernel` is a symbol or a C++ name, and may be empty
/// if there is only one kernel. Throws UnreadableIr, or InvalidArgument if `kernel` does not name
/// exactly one. `blocks_per_program` is Triton's `num_ctas`, for IR that does not state it.
Summary summarize(std::string_view ir, std::string_view kernel = {},
                  std::int64_t blocks_per_program = 1);

/// Whether a text is PTX, which starts with its version, and not LLVM IR.
bool is_ptx(std::string_view text);

/// The same from a module of PTX, which has no type for pointers. `pointers` are the places that
/// are known to hold one. Others are found from the symbol, and from how the kernel uses them.
Summary summarize_ptx(std::string_view ptx, std::string_view kernel = {},
                      std::span<const Field> pointers = {});

/// A function's name in the source: "ns::scale<float>" for "void ns::scale<float>(float*, int)".
std::string source_name(std::string_view symbol);

/// The index of the symbol that a name stands for. Throws InvalidArgument unless there is just one.
std::size_t choose_kernel(std::span<const std::string> symbols, std::string_view name);

}  // namespace strideguard::ir
