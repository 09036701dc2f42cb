#pragma once

#include <map>

#include <strideguard/ir/judge.hpp>

#include "prove/affine.hpp"
#include "witness/contents.hpp"

// The evaluator computes what one thread would compute. The affine expressions cover more than can
// really happen, so they cannot show that a launch is wrong; a witness needs exact values.
//
// It is a concrete interpreter of the summary's expressions, with memoisation. A loaded or unknown
// value has no result, and conditions follow three-valued logic: false and unknown is false.
//
// For example, at thread 3 of block 2, the offset `4 * (512 * block + 4 * thread)` is 4144.

namespace strideguard::ir {

/// One thread at one moment: the three ids of its block, its own three, and each loop's counter.
using Point = std::vector<std::int64_t>;
inline constexpr std::size_t first_block = 0;
inline constexpr std::size_t first_thread = 3;
inline constexpr std::size_t first_counter = 6;

/// The value of a leaf that a launch fixes.
std::optional<std::int64_t> fixed_value(const Node& leaf, const Launch& launch);

/// Computes what the machine would at a point. It gives nothing where that needs a loaded or an
/// unknown value. Given the tensors' contents, it reads the loaded values that have a meaning.
class Evaluator {
 public:
  /// An integer that was read, this many bytes past a pointer.
  struct Read {
    std::size_t pointer;
    std::int64_t offset;
    std::int64_t value;
  };

  Evaluator(const Summary& summary, const Launch& launch, Contents* contents = nullptr);

  /// Sets the point at which values are computed. It is not copied, so it must outlive their use.
  void move_to(const Point& point);
  /// Gives a loaded leaf another value, until the next move.
  void assume(Id leaf, std::int64_t value) { memos_[leaf] = {moment_, value}; }
  /// What has been read since the last move. An index comes before what it leads to.
  std::span<const Read> reads() const { return reads_; }
  std::optional<std::int64_t> value(Id id);
  std::optional<std::int64_t> value(const Space& space, const Affine& affine);
  /// The offset that arithmetic of unlimited width would give.
  std::optional<Wide> intended(Id offset) { return unwrapped(offset, true); }

 private:
  struct Memo {
    std::uint64_t moment = 0;
    std::optional<std::int64_t> value{};
  };

  std::optional<std::int64_t> compute(const Node& node);
  std::optional<std::int64_t> read(const Node& node);
  std::optional<std::int64_t> value(const Space& space, const Atom& atom);
  std::optional<bool> passes(const LoopTest& test, std::int64_t times);
  bool is_plain_number(Id id);
  std::optional<Wide> unwrapped(Id id, bool is_signed);

  const Summary& summary_;
  const Launch& launch_;
  Contents* contents_;
  std::vector<Read> reads_;
  const Point* point_ = nullptr;
  std::uint64_t moment_ = 0;
  int unwrapped_nodes_ = 0;
  std::vector<Memo> memos_;
  std::map<Id, bool> plain_numbers_;
};

}  // namespace strideguard::ir
