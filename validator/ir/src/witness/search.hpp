#pragma once

#include <functional>

#include "prove/linearize.hpp"
#include "witness/evaluate.hpp"

namespace strideguard::ir {

/// Looks among the threads that make one access, by trying each bit of each id and counter. That
/// takes some hundred steps whatever the grid, and finds the extreme of anything that is monotonic.
class Search {
 public:
  /// Of the point that the probe is at. Nothing rules the point out.
  using Score = std::function<std::optional<Wide>()>;
  struct Best {
    Point point;
    Wide score;
  };
  /// What to make of a guard that depends on an open value.
  enum class Doubt : std::uint8_t { fails, passes };

  Search(const Summary& summary, const Launch& launch, Linearizer& linearizer, Evaluator& evaluator,
         const Access& access, Doubt doubt = Doubt::fails);

  /// From now on only this block is searched.
  void stay_in_block(const Point& point);
  /// The highest score that it comes upon. It stops at one that is `enough`.
  std::optional<Best> climb(const Score& score, Wide enough);
  /// Points from all over, the same each time.
  std::optional<Best> sample(const Score& score, Wide enough);

 private:
  bool improves(const Point& point, const Score& score, std::optional<Best>& best);

  Evaluator& evaluator_;
  Id path_;
  Doubt doubt_;
  Point start_;
  Point last_;                          ///< The highest value of each variable.
  std::vector<std::size_t> variables_;  ///< Those that matter: counters, blocks, threads.
};

}  // namespace strideguard::ir
