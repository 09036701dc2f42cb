#pragma once

#include <optional>
#include <span>

#include <strideguard/argument.hpp>
#include <strideguard/dtype.hpp>

// PyTorch's rules for the dtype of a result. Each gives nothing where PyTorch has no answer, as
// for float8 or quantised types beside any other.

namespace strideguard {

/// As torch.promote_types.
std::optional<Dtype> promote_types(Dtype a, Dtype b);

/// As torch.result_type: scalars and tensors of rank 0 count only if they are of a higher kind
/// than the rest, in the order bool, integer, floating, complex. Absent operands do not count.
std::optional<Dtype> result_type(std::span<const Argument> operands);

namespace detail {

/// result_type(), one operand at a time.
class Promotion {
 public:
  void add(const Argument& operand);
  bool empty() const { return !tensors_ && !rank_zero_ && !scalars_ && !failed_; }
  std::optional<Dtype> result() const;

 private:
  void join(std::optional<Dtype>& so_far, Dtype dtype);

  std::optional<Dtype> tensors_;
  std::optional<Dtype> rank_zero_;
  std::optional<Dtype> scalars_;
  bool failed_ = false;
};

}  // namespace detail
}  // namespace strideguard
