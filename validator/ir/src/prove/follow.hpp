#pragma once

#include "prove/launch_context.hpp"
#include "prove/shares.hpp"

// Proves that an access *follows the strides* of a view: that it reaches the element which it would
// reach in the *contiguous launch*, where each tensor is contiguous and each stride argument is
// that of the contiguous tensor. The kernel's author has tested that launch, so it says what is
// meant.
//
// The proof relates the two launches. Each stride's share of the offset (shares.hpp) is scaled by
// one number in this launch, and by another in the contiguous one. The share is an index on an axis
// whose two strides are in the same ratio. The rest of the offset is the same in both launches, so
// it can only move along axes that have a contiguous tensor's stride. It remains to prove that each
// index stays within its axis. For an outermost axis with the largest stride, the bounds show that.
//
// For example, take `x[row * pitch + col]` with pitch = x.stride(0), and x of shape [50, 96].
//   strides (288, 1)   row goes to axis 0, by 288 : 96, and col < 96 to axis 1, by 1 : 1.
//   strides (1, 50)    row goes to axis 0, by 1 : 96. Axis 1 has the ratio 50 : 1, so col has no
//   axis.

namespace strideguard::ir {

/// Neighbouring axes that one index can walk, since they lie in memory as they would if contiguous.
struct Run {
  std::int64_t size;
  std::int64_t stride;      ///< In bytes.
  std::int64_t contiguous;  ///< The stride that it has in a contiguous tensor.
  int axis;                 ///< The last of its axes, or -1 if it has only the bytes of an element.
};

/// The runs of a view, the outermost first. The last one counts bytes, and axes of size 1 are left
/// out. No run goes on outwards from an axis that is marked in `is_apart`, or into it.
std::vector<Run> runs_of(const View& view, const std::vector<bool>& is_apart = {});

/// A contiguous view of the same shape, which is metadata only.
View contiguous_like(const View& view);

/// The values of a stride argument in this launch and in the contiguous one.
struct StrideValues {
  std::int64_t given;
  std::int64_t contiguous;  ///< If this is 0, its share is left out of the proof.
};

/// Why an access is not proved to follow the strides.
struct Mismatch {
  enum class Kind : std::uint8_t {
    not_linear,    ///< A stride is used for more than to scale an index.
    wrong_stride,  ///< `stride` scales an index, and suits no axis.
    not_given,     ///< It moves along `run` with no stride, as it would in a contiguous tensor.
    overrun,       ///< The index on `run` may go past the end of that run.
    open_index,    ///< The index on `run` is open, and may be meant to go on into the next run.
  };

  Kind kind;
  Run run{};
  std::size_t stride = 0;
};

/// The proof for one view, under one reading of the kernel's scalars.
class StrideProof {
 public:
  /// `strides` has the scalars whose values differ between the two launches.
  StrideProof(LaunchContext& context, const View& view,
              std::map<std::size_t, StrideValues> strides);

  /// Nothing if the access follows the strides.
  std::optional<Mismatch> find_mismatch(const LinearAccess& each);
  /// Whether one of those accesses may leave the outermost axis, in a way that bounds would not
  /// show.
  bool is_outermost_open() const { return is_outermost_open_; }

 private:
  /// The index on one run.
  struct Index {
    Affine value{};
    bool is_given = false;  ///< A stride argument tells the kernel about this run.
    bool has_rest = false;  ///< Some of it is scaled by no stride argument.
  };

  bool place(const LinearAccess& each, const Affine& share, StrideValues values,
             std::vector<Index>& indices) const;
  std::optional<Mismatch> place_rest(const LinearAccess& each, const Affine& rest,
                                     const IndexSteps& steps, std::vector<Index> indices);
  std::optional<Mismatch> check(const LinearAccess& each, std::span<const Index> indices,
                                std::size_t run) const;
  std::optional<Mismatch> check_outermost(const LinearAccess& each, const Affine& index);
  Mismatch blame(Mismatch::Kind kind, std::span<const Index> indices, std::size_t run) const;

  LaunchContext& context_;
  std::int64_t element_;
  std::vector<Run> runs_;
  std::map<std::size_t, StrideValues> strides_;
  Splitter splitter_;
  bool is_outermost_open_ = false;
};

/// Shares `rest` out among these runs, which are the outermost first. The result has an index for
/// each, and last what is left over.
std::vector<Affine> share_out(const Space& space, const LinearAccess& each, const Affine& rest,
                              std::span<const Run> runs, const IndexSteps& steps);
/// Whether an index is proved to be from 0 to `last` in every thread that makes the access.
bool stays_within(const LinearAccess& each, const Affine& index, std::int64_t last);
/// Whether an index that has open parts is within 0 to `last` for two values of those in a row.
bool leaves_room(const Space& space, const LinearAccess& each, const Affine& index,
                 std::int64_t last);

}  // namespace strideguard::ir
