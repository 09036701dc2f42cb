#pragma once

#include "prove/launch_context.hpp"

// The checks that the judge is made of. Each is a function of the launch context.

namespace strideguard::ir {

// out_of_view.cpp

/// `wrong`, if a thread is found whose access is outside, misaligned or wrapped.
std::optional<Ruling> find_fault(LaunchContext& context, const Access& access);
/// The same for the one thread that an evaluator is at, which is known to make the access.
std::optional<Ruling> find_fault_at(const LaunchContext& context, Evaluator& evaluator,
                                    const Access& access, const Point& point);
/// The ruling on that thread's access, which `words` say is at fault.
Ruling witnessed(const LaunchContext& context, const Access& access, const Point& point,
                 std::int64_t offset, Rule rule, std::string_view words);
/// The highest value of an expression that is found among the threads which may make an access. The
/// search stops at a value that is `enough`.
std::optional<std::int64_t> find_highest(LaunchContext& context, const Access& access,
                                         const Affine& affine, std::int64_t enough = largest);

// indices.cpp

/// Settles the bounds of accesses by the integers that the launch really loads.
class Replay {
 public:
  explicit Replay(LaunchContext& context) : context_(context) {}

  /// `safe` or `wrong`. Nothing if that needs a value which is not known, or too much work.
  std::optional<Ruling> rule_on(const Access& access);
  bool has_asked_for_values() const { return contents_.has_asked(); }

 private:
  LaunchContext& context_;
  Contents contents_{context_.summary, context_.launch};
  std::int64_t boxes_ = 0;
};

// rows.cpp

/// `suspect`, if the kernel walks a contiguous tensor in rows that run into the next one.
std::optional<Ruling> find_long_rows(LaunchContext& context, std::size_t pointer);

// narrow_index.cpp

/// `suspect`, if a loaded index is scaled in 32 bits, and the tensor is too large for that.
std::optional<Ruling> find_narrow_index(LaunchContext& context, std::size_t pointer);

// unit_axis.cpp

/// `suspect`, if a thread moves through a contiguous tensor by the stride of an axis of size 1, and
/// that is not the usual one.
std::optional<Ruling> find_walk_on_unit_axis(LaunchContext& context, std::size_t pointer);

// layout.cpp

/// A ruling for each pointer whose layout is not proved.
std::vector<Ruling> judge_layouts(LaunchContext& context);

// elementwise.cpp

/// Whether the operands are all dense in one order, and the kernel's result is the same in any.
bool is_order_free(LaunchContext& context);
/// Whether the kernel would be indifferent to order if its operands were all laid out alike.
bool is_elementwise(LaunchContext& context);

// races.cpp

/// `suspect` if two blocks are found to read and rewrite one byte; `undecided` if they may.
std::optional<Ruling> find_race(LaunchContext& context, std::size_t pointer);

}  // namespace strideguard::ir
