#pragma once

#include "witness/contents.hpp"
#include "witness/evaluate.hpp"

// Bounds an expression over a *box*, which is a range of values for each id and each counter. A
// loaded value ranges over the integers that the box's threads can read.
//
// The method is interval arithmetic, with a count of trailing zero bits for alignment. Whatever may
// wrap around has the whole range of its type.
//
// For example, take `4 * (768 * ids[block] + thread)` with blocks 0 to 2 and threads 0 to 127. If
// ids begins with 5, 9 and 2, it ranges from 6144 to 28156, and has 2 trailing zeros.

namespace strideguard::ir {

struct Box {
  Point low;
  Point high;
};

/// Sign-extended, as all values are. So a condition that may go either way is -1 to 0.
struct Bounds {
  std::int64_t low;
  std::int64_t high;
  int zeros = 0;

  bool is_single() const { return low == high; }
  bool is_false() const { return low == 0 && high == 0; }
};

class RangeEvaluator {
 public:
  RangeEvaluator(const Summary& summary, const Launch& launch, Contents& contents)
      : summary_(summary),
        launch_(launch),
        contents_(contents),
        memos_(summary.expressions.size()) {}

  /// The box is not copied, so it must outlive the use of its values.
  void move_to(const Box& box);
  Bounds value(Id id);

 private:
  Bounds compute(Id id);
  Bounds of_read(const Node& node);
  bool has_surely_ended(const LoopTest& test, std::int64_t times);

  const Summary& summary_;
  const Launch& launch_;
  Contents& contents_;
  const Box* box_ = nullptr;
  std::uint64_t moment_ = 0;
  std::vector<std::pair<std::uint64_t, Bounds>> memos_;
};

}  // namespace strideguard::ir
