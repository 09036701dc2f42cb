#pragma once

#include <deque>

#include "prove/delinearize.hpp"
#include "prove/path_condition.hpp"
#include "witness/search.hpp"

// What the parts of the judge share while they look at one launch.

namespace strideguard::ir {

/// An access that some thread may make.
struct Lowered {
  const Access& access;
  Form offset;
  const Guard& guard;
};

class Trial {
 public:
  Trial(const Summary& summary, const Launch& launch);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  const Summary& summary;
  const Launch& launch;

  Space& space() { return space_; }
  Lowering& lowering() { return lowering_; }
  Probe& probe() { return probe_; }
  const View* view(std::size_t pointer) const { return launch.arguments[pointer].view; }
  std::span<const Lowered> accesses(std::size_t pointer) const { return accesses_[pointer]; }
  Search search(const Access& access, Search::Doubt doubt = Search::Doubt::fails) {
    return {summary, launch, lowering_, probe_, access, doubt};
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  Space space_;
  Lowering lowering_;
  Probe probe_;
  std::deque<Guard> guards_;
  std::vector<std::vector<Lowered>> accesses_;
};

/// In bytes. Without sizes, only those that can be nothing but strides.
std::vector<Wide> pitches_of(const Trial& trial, std::size_t pointer, bool with_sizes = false);
/// The axes of its tensor whose stride a pitch equals, if it can be nothing but a stride.
std::vector<int> axes_matching(const Summary& summary, const Launch& launch, const Pitch& pitch);
/// Fills in what every ruling on an access has.
Ruling ruling_on(const Access& access, Verdict verdict, Rule rule, std::string reason);
/// "reads", "writes" or "updates"
std::string_view verb_for(const Access& access);

// faults.cpp

/// `wrong`, if a thread is found whose access is outside, misaligned or wrapped.
std::optional<Ruling> find_fault(Trial& trial, const Lowered& access, const View* view);
/// Whether a thread is found that gets to the last byte of a dense tensor.
bool reaches_end(Trial& trial, std::size_t pointer);

// agreement.cpp

/// The steps of the indices that the access's masks compare.
IndexSteps masked_steps(Trial& trial, const Lowered& access);
/// `suspect`, if an index certainly outgrows its axis when the offset is read with these steps.
std::optional<Ruling> find_overrun(Trial& trial, const Lowered& access, const Axes& axes,
                                   const IndexSteps& steps);
/// `suspect`, if rows of a contiguous tensor are walked with a pitch that is shorter than they are.
std::optional<Ruling> find_short_pitch(Trial& trial, std::size_t pointer);

// readings.cpp

/// Whether its axes lie in memory in another order than their own.
bool is_permuted(const View& view);
/// Whether the kernel was handed every stride that sets this view apart from a contiguous one.
bool knows_strides(const Trial& trial, std::size_t pointer);
/// `suspect`, if accesses that fit the strides would fit a contiguous tensor better.
std::optional<Ruling> find_contiguous_reading(Trial& trial, std::size_t pointer);
/// `suspect`, if a scalar that it shares with a tensor of its shape is only that one's stride.
std::optional<Ruling> find_borrowed_stride(Trial& trial, std::size_t pointer);
/// `suspect`, if a stride of 0 seems to stand for an axis that is not broadcast.
std::optional<Ruling> find_lost_axis(Trial& trial, std::size_t pointer);

// elementwise.cpp

/// Whether the operands are all dense in one order, and the kernel's result is the same in any.
bool is_order_free(Trial& trial);

// races.cpp

/// `suspect` if two blocks are found to read and rewrite one byte; `undecided` if they may.
std::optional<Ruling> find_race(Trial& trial, std::size_t pointer);

}  // namespace strideguard::ir
