#pragma once

#include <deque>

#include "prove/delinearize.hpp"
#include "prove/path_condition.hpp"
#include "witness/search.hpp"

// The launch context holds what the proof, the searches and the checks share while they look at one
// launch. It is the summary, partially evaluated: each access has an affine offset and a path
// condition, and an access whose condition is plainly never met is dropped.
//
// For example, a masked `out[i] = x[i] + y[i]` has 3 accesses, which share 1 path condition. If the
// launch has n = 0, the mask `i < n` is never met, and no access is left.
//
// The checks in checks/ are declared here too, since each is a function of the context.

namespace strideguard::ir {

/// An access that some thread may make.
struct LinearAccess {
  const Access& access;
  Affine offset;
  const PathCondition& condition;
};

class LaunchContext {
 public:
  LaunchContext(const Summary& summary, const Launch& launch);
  LaunchContext(const LaunchContext&) = delete;
  LaunchContext& operator=(const LaunchContext&) = delete;

  const Summary& summary;
  const Launch& launch;

  Space& space() { return space_; }
  Linearizer& linearizer() { return linearizer_; }
  Evaluator& evaluator() { return evaluator_; }
  const View* view(std::size_t pointer) const { return launch.arguments[pointer].view; }
  std::span<const LinearAccess> accesses(std::size_t pointer) const { return accesses_[pointer]; }
  Search search(const Access& access, Search::Doubt doubt = Search::Doubt::fails) {
    return {summary, launch, linearizer_, evaluator_, access, doubt};
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  Space space_;
  Linearizer linearizer_;
  Evaluator evaluator_;
  std::deque<PathCondition> paths_;
  std::vector<std::vector<LinearAccess>> accesses_;
};

/// The values of a pointer's pitches in this launch, in bytes. Unless `with_sizes` is set, it
/// leaves out scalars that the kernel uses for more than addresses.
std::vector<Wide> pitches_of(const LaunchContext& context, std::size_t pointer,
                             bool with_sizes = false);
/// The axes of a pitch's tensor whose stride it equals. There are none if the kernel uses the
/// scalar for more than addresses.
std::vector<int> axes_matching(const Summary& summary, const Launch& launch, const Pitch& pitch);
/// Fills in what every ruling on an access has.
Ruling ruling_on(const Access& access, Verdict verdict, Rule rule, std::string reason);
/// "reads", "writes" or "updates"
std::string_view verb_for(const Access& access);

// checks/out_of_view.cpp

/// `wrong`, if a thread is found whose access is outside, misaligned or wrapped.
std::optional<Ruling> find_fault(LaunchContext& context, const Access& access);
/// Whether a thread is found that gets to the last byte of a dense tensor.
bool reaches_end(LaunchContext& context, std::size_t pointer);

// checks/axis_overrun.cpp

/// The steps of the indices that the access's masks compare.
IndexSteps masked_steps(LaunchContext& context, const LinearAccess& access);
/// `suspect`, if an index certainly outgrows its axis when the offset is read with these steps.
std::optional<Ruling> find_overrun(LaunchContext& context, const LinearAccess& access,
                                   const Axes& axes, const IndexSteps& steps);
/// `suspect`, if rows of a contiguous tensor are walked with a pitch that is shorter than they are.
std::optional<Ruling> find_short_pitch(LaunchContext& context, std::size_t pointer);

// checks/stride_mismatch.cpp

/// Whether a view's axes lie in memory in another order than their own.
bool is_permuted(const View& view);
/// Whether the kernel was handed every stride that sets this view apart from a contiguous one.
bool knows_strides(const LaunchContext& context, std::size_t pointer);
/// `suspect`, if accesses that fit the strides would fit a contiguous tensor better.
std::optional<Ruling> find_contiguous_reading(LaunchContext& context, std::size_t pointer);
/// `suspect`, if the tensor is walked by a scalar that is a stride of another tensor of its shape,
/// and is none of its own.
std::optional<Ruling> find_borrowed_stride(LaunchContext& context, std::size_t pointer);
/// `suspect`, if a stride of 0 seems to stand for an axis that is not broadcast.
std::optional<Ruling> find_lost_axis(LaunchContext& context, std::size_t pointer);

// checks/elementwise.cpp

/// Whether the operands are all dense in one order, and the kernel's result is the same in any.
bool is_order_free(LaunchContext& context);

// checks/races.cpp

/// `suspect` if two blocks are found to read and rewrite one byte; `undecided` if they may.
std::optional<Ruling> find_race(LaunchContext& context, std::size_t pointer);

}  // namespace strideguard::ir
