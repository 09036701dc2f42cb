#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "precision/results.hpp"
#include "precision/sums/terms.hpp"

namespace strideguard::detail {

/// The moments of every sum, in row-major order, on the host.
class AllMoments {
 public:
  explicit AllMoments(std::int64_t count)
      : buffer_(count * std::int64_t{sizeof(Moments)}, Device::host()) {}

  Moments* data() const { return static_cast<Moments*>(buffer_.data()); }
  Moments& operator[](std::int64_t position) const { return data()[position]; }

 private:
  Buffer buffer_;
};

/// The inputs of some sums, checked, and what can be computed from them.
class SumInputs {
 public:
  /// What the epilogue does to one sum.
  struct Affine {
    double scale = 1;
    double bias = 0;
  };

  explicit SumInputs(const ExactSums& sums);

  const SumShape& shape() const { return shape_; }
  std::int64_t count() const { return count_; }
  /// x, and y if there is one, on the host.
  std::span<const View> views() const { return views_; }
  bool is_dot() const { return views_.size() == 2; }
  /// Whether the sums are from exact_matmul(), or are a dot product that broadcasts into one.
  bool is_matmul() const {
    return sums_.epilogue || (on_host_->rows.size > 1 && on_host_->columns.size > 1);
  }
  bool is_stated_as_matmul() const { return sums_.epilogue.has_value(); }
  bool are_integers() const {
    return info(views_.front().dtype()).is_integral() && info(views_.back().dtype()).is_integral();
  }
  bool has_bias() const { return sums_.epilogue && sums_.epilogue->bias; }
  bool has_scale() const;
  Affine epilogue_at(std::int64_t position) const;

  /// How many sums a sample may have, so that a pass over their terms stays short.
  std::int64_t sample_size() const {
    return std::clamp<std::int64_t>((1 << 20) / (shape_.terms + 1), 32, 1024);
  }

  /// Of the true sums. Rounding one to `result` gives the correctly rounded value.
  AllMoments truth(Dtype result) const;
  AllMoments moments(const TermRule& rule) const;
  Moments moments_at(std::int64_t position, const TermRule& rule) const;
  /// Σ|x| + Σ|y| of each sum.
  std::vector<double> factor_magnitudes() const;

  /// One sum as it would be if an input were this view, of the same shape, instead.
  double sum_with(std::size_t input, const View& view, std::int64_t position,
                  const TermRule& rule) const;

  /// Calls visit(k, term) for each term of one sum in turn. The epilogue is not applied.
  template <class Visit>
  void for_each_term(std::int64_t position, const TermRule& rule, const Visit& visit) const {
    const auto first = on_host_->first_of(position);
    for (std::int64_t k = 0; k < shape_.terms; ++k) {
      visit(k, on_host_->factor(0, first[0], k, rule) * on_host_->factor(1, first[1], k, rule));
    }
  }

 private:
  TermWalk terms_of(std::span<const View> views) const;
  void read_epilogue();
  Moments after_epilogue(Moments moments, std::int64_t position) const;

  ExactSums sums_;
  SumShape shape_;
  std::int64_t count_ = 0;
  Device device_ = Device::host();  ///< Where the pass over all terms runs.
  HostCopies copies_;
  std::vector<View> views_;
  std::optional<TermWalk> on_host_;
  /// The values of the bias and the two scales, and where each sum finds its own.
  std::array<std::vector<double>, 3> epilogue_;
  std::optional<Indexer<3, WideIndex>> epilogue_indices_;
};

}  // namespace strideguard::detail
