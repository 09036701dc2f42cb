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

namespace strideguard::ir {

/// An access that some thread may make.
struct LinearAccess {
  const Access& access;
  Affine offset;
  const PathCondition& condition;

  /// Whether it is proved that no thread makes it after all.
  bool is_never_made() const {
    return condition.proves({}, [](const Inequalities&, const Affine&) { return false; });
  }
};

class LaunchContext {
 public:
  /// With a `range`, the launch is its largest (sizes/largest_launch.hpp).
  LaunchContext(const Summary& summary, const Launch& launch, const SizeRange* range = nullptr);
  LaunchContext(const LaunchContext&) = delete;
  LaunchContext& operator=(const LaunchContext&) = delete;

  const Summary& summary;
  const Launch& launch;

  Space& space() { return space_; }
  Linearizer& linearizer() { return linearizer_; }
  void require_one_launch() const { linearizer_.require_one_launch(); }
  Evaluator& evaluator() {
    require_one_launch();
    return evaluator_;
  }
  const View* view(std::size_t pointer) const { return launch.arguments[pointer].view; }
  /// What the launch says of an argument, or else the defaults. The origin is confirmed.
  Origin origin(std::size_t argument) const;
  std::string name(std::size_t argument) const;
  Trust trust(std::size_t argument) const {
    return launch.trust.empty() ? Trust::none : launch.trust[argument];
  }
  /// For each argument, whether it is part of an offset from this pointer. With `or_condition`, the
  /// path conditions of those accesses count too.
  std::vector<bool> scalars_that_move(std::size_t pointer, bool or_condition = false) const;
  std::span<const LinearAccess> accesses(std::size_t pointer) const { return accesses_[pointer]; }
  Search search(const Access& access, Search::Doubt doubt = Search::Doubt::fails) {
    return {summary, launch, linearizer_, evaluator(), access, doubt};
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  Space space_;
  Linearizer linearizer_;
  Evaluator evaluator_;
  std::deque<PathCondition> paths_;
  std::vector<std::vector<LinearAccess>> accesses_;
};

/// The steps of the indices that a path condition compares, and that are part of `offset`.
IndexSteps masked_steps(LaunchContext& context, const PathCondition& condition,
                        const Affine& offset);
/// The atoms of `offset` that may be anything, or whose range a loaded value decides, with their
/// index's step.
IndexSteps open_steps(const Space& space, const PathCondition& condition, const Affine& offset);
/// The expression without the atoms in `steps`.
Affine without(const Space& space, const Affine& affine, const IndexSteps& steps);

/// Fills in what every ruling on an access has.
Ruling ruling_on(const Access& access, Verdict verdict, Rule rule, std::string reason);
/// "reads", "writes" or "updates"
std::string_view verb_for(const Access& access);

}  // namespace strideguard::ir
