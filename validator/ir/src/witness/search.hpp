#pragma once

#include <functional>

#include "prove/linearize.hpp"
#include "witness/evaluate.hpp"

// Searches the threads that make an access for one with a high score, such as the highest offset.
// There may be billions of threads, but a fault is usually at an extreme.
//
// The method is hill climbing. It flips each bit of each id and counter, the highest first, and
// keeps a flip if the path condition still holds and the score rises. So its cost grows with the
// logarithm of the grid. A thread that it finds is real, but finding none proves nothing.
//
// For example, to raise `2048 b + 16 t` under `128 b + t <= 499`, with b in 0..3 and t in 0..127,
// it takes b to 2 and 3. It takes t to 64, 96 and 112, rejects 120 and 116, and keeps 114 and 115.
// Those nine flips reach the highest offset, 7984.

namespace strideguard::ir {

/// A search among the threads that make one access.
class Search {
 public:
  /// The score of the point that the evaluator is at. A point with no score is ruled out.
  using Score = std::function<std::optional<Wide>()>;
  struct Best {
    Point point;
    Wide score;
  };
  /// What to make of a path condition that depends on a loaded or an unknown value.
  enum class Doubt : std::uint8_t { fails, passes };

  Search(const Summary& summary, const Launch& launch, Linearizer& linearizer, Evaluator& evaluator,
         const Access& access, Doubt doubt);

  /// Restricts later searches to the block of this point.
  void stay_in_block(const Point& point);
  /// The best point that hill climbing finds. It stops at a score that is `enough`.
  std::optional<Best> climb(const Score& score, Wide enough);
  /// The best of some pseudo-random points, which are the same each time. It stops at a score that
  /// is `enough`.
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
