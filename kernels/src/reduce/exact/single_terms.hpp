#pragma once

#include <type_traits>

#include "reduce/exact/input_types.hpp"
#include "reduce/exact/source.hpp"

namespace strideguard::detail {

/// The source for any dtypes and strides: one term at a time.
template <class Index>
class SingleTerms : public InputWalk<Index> {
 public:
  using Row = InputWalk<Index>::Row;
  using First = NothingYet;
  static constexpr int outputs = 1;
  static constexpr bool is_worth_refining = true;
  static constexpr int batch_bytes = 2 * sizeof(double) * tuning::exact_single_batch;

  explicit SingleTerms(const Reduction& reduction)
      : InputWalk<Index>(reduction, reduction.reduced),
        dtypes_(reduction.input_dtypes),
        bytes_{static_cast<int>(info(dtypes_[0]).size), static_cast<int>(info(dtypes_[1]).size)},
        is_dot_(reduction.is_dot),
        is_one_axis_(reduction.reduced.size() == 1),
        strides_(reduction.reduced.front().strides) {}

  STRIDEGUARD_HOST_DEVICE static First begin(const Row&, Share<Index>) { return {}; }

  template <class Totals>
  STRIDEGUARD_HOST_DEVICE void add(Totals& totals, const Row& row, Share<Index> share,
                                   First) const {
    for_each_term<typename Totals::value_type::Term>(row, share,
                                                     [&](auto x, auto y) { totals[0].add(x, y); });
  }

  /// Calls use(x, y) with two floats or two doubles; in a sum, y is 1. Along one axis, each pair of
  /// dtypes has a loop of its own. `Widest` holds the values of both.
  template <class Widest = double, class Use>
  STRIDEGUARD_HOST_DEVICE void for_each_term(const Row& row, Share<Index> share,
                                             const Use& use) const {
    if constexpr (std::is_same_v<Index, NarrowIndex>) {
      if (is_one_axis_) {
        return with_input_types<Widest>(dtypes_, is_dot_, [&]<class X, class Y>(InputTypes<X, Y>) {
          constexpr bool is_dot = !std::is_void_v<Y>;
          along_one_axis<X, std::conditional_t<is_dot, Y, X>, is_dot>(row, share, use);
        });
      }
    }
    for_each_term_compactly<Widest>(row, share, use);
  }

  /// The same in a small part of the code, and at half the speed.
  template <class Widest = double, class Use>
  STRIDEGUARD_HOST_DEVICE void for_each_term_compactly(const Row& row, Share<Index> share,
                                                       const Use& use) const {
    constexpr int batch = tuning::exact_single_batch / 2;
    using Codes = std::array<std::uint64_t, 2>;
    const auto fetch = [&](Share<Index> rest) {
      std::array<Codes, batch> terms{};
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (!rest.has(i)) continue;
        const auto at = this->offsets_of(rest[i]);
        terms[i][0] = load_word(row.inputs[0] + at[0], bytes_[0]);
        if (is_dot_) terms[i][1] = load_word(row.inputs[1] + at[1], bytes_[1]);
      }
      return terms;
    };
    for_each_item<batch>(share, fetch, [&](const Codes& codes) {
      use(value_of<Widest>(codes[0], dtypes_[0]),
          is_dot_ ? value_of<Widest>(codes[1], dtypes_[1]) : 1);
    });
  }

 private:
  template <class Real>
  STRIDEGUARD_HOST_DEVICE static Real value_of(std::uint64_t code, Dtype dtype) {
    Real value = 0;
    with_float_type(dtype, [&]<class Pack>(Pack) {
      const auto own = Pack::value_of(static_cast<Pack::Register>(code));
      if constexpr (std::is_same_v<Real, double>) {
        value = widen(own);
      } else if constexpr (std::is_same_v<typename Pack::Real, float>) {
        value = own;
      }
    });
    return value;
  }

  template <class X, class Y, bool IsDot, class Use>
  STRIDEGUARD_HOST_DEVICE void along_one_axis(const Row& row, Share<Index> share,
                                              const Use& use) const {
    constexpr int batch = tuning::exact_single_batch;
    struct Codes {
      X::Register x;
      Y::Register y;
    };
    const auto fetch = [&](Share<Index> rest) {
      std::array<Codes, batch> terms{};
      const std::byte* x = row.inputs[0] + rest.first * strides_[0];
      const std::byte* y = row.inputs[1] + rest.first * strides_[1];
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (!rest.has(i)) continue;
        terms[i].x = load<typename X::Code>(x + i * (rest.step * strides_[0]));
        if (IsDot) terms[i].y = load<typename Y::Code>(y + i * (rest.step * strides_[1]));
      }
      return terms;
    };
    for_each_item<batch>(share, fetch, [&](const Codes& codes) {
      if constexpr (!IsDot) {
        use(X::value_of(codes.x), typename X::Real{1});
      } else if constexpr (X::element_bytes == 8) {
        use(X::value_of(codes.x), widen(Y::value_of(codes.y)));
      } else {
        use(X::value_of(codes.x), Y::value_of(codes.y));
      }
    });
  }

  std::array<Dtype, 2> dtypes_;
  std::array<int, 2> bytes_;
  bool is_dot_;
  bool is_one_axis_;
  std::array<std::int64_t, 2> strides_;
};

}  // namespace strideguard::detail
