#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <ostream>
#include <string>
#include <utility>

#include <strideguard/accuracy.hpp>
#include <strideguard/ill_conditioned.hpp>
#include <strideguard/layout_variants.hpp>
#include <strideguard/precision.hpp>

// Precision regression tests with GoogleTest:
//
//   EXPECT_THAT(out, within_ulps(2, sg::exact_dot(x, y, /*axis=*/1)));
//   EXPECT_THAT(out, explained_by_rounding(sg::exact_matmul(a, b)));
//   EXPECT_THAT(out, is_accurate({truth, baseline}));
//   EXPECT_TRUE(is_layout_invariant(kernel, {x, y}, out));

namespace strideguard {

inline void PrintTo(const View& view, std::ostream* out) { *out << to_string(view); }
inline void PrintTo(Explanation explanation, std::ostream* out) { *out << to_string(explanation); }

namespace detail {

/// Holds a view to a number of ulps or, with none, to what rounding explains.
class PrecisionMatcher final : public ::testing::MatcherInterface<const View&> {
 public:
  PrecisionMatcher(std::optional<std::int64_t> ulps, ExactSums sums, const Summation& summation)
      : ulps_(ulps), sums_(std::move(sums)), summation_(summation) {}

  bool MatchAndExplain(const View& result,
                       ::testing::MatchResultListener* listener) const override {
    const Comparison comparison = compare(result, sums_, summation_);
    if (!ulps_) {
      *listener << to_string(comparison);
      return comparison.explanation() == Explanation::rounding_only;
    }
    *listener << "whose " << most_ulps_text(comparison);
    return comparison.most_ulps.ulps <= static_cast<double>(*ulps_);
  }

  void DescribeTo(std::ostream* out) const override {
    if (ulps_) {
      *out << "is within " << *ulps_ << " ulps of the exact result";
    } else {
      *out << "differs from the exact result by rounding only";
    }
  }

 private:
  std::optional<std::int64_t> ulps_;
  ExactSums sums_;
  Summation summation_;
};

class AccuracyMatcher final : public ::testing::MatcherInterface<const View&> {
 public:
  explicit AccuracyMatcher(Reference reference) : reference_(std::move(reference)) {}

  bool MatchAndExplain(const View& result,
                       ::testing::MatchResultListener* listener) const override {
    const Accuracy accuracy = compare_accuracy(result, reference_);
    *listener << to_string(accuracy);
    return accuracy.verdict == Explanation::rounding_only;
  }

  void DescribeTo(std::ostream* out) const override {
    *out << "is about as accurate as the baseline";
  }

 private:
  Reference reference_;
};

}  // namespace detail

namespace matchers {

/// Each element is at most this many steps of its dtype from the correctly rounded sum. On a
/// failure, `summation` is what says whether rounding explains it.
inline ::testing::Matcher<const View&> within_ulps(std::int64_t ulps, const ExactSums& sums,
                                                   const Summation& summation = {}) {
  return ::testing::MakeMatcher(new detail::PrecisionMatcher(ulps, sums, summation));
}

/// The errors are those of such a summation, one by one and together. It fails as inconclusive if
/// a missing term would look the same.
inline ::testing::Matcher<const View&> explained_by_rounding(const ExactSums& sums,
                                                             const Summation& summation = {}) {
  return ::testing::MakeMatcher(new detail::PrecisionMatcher(std::nullopt, sums, summation));
}

/// The result is about as near to the truth as the baseline is, and has no bias of its own.
inline ::testing::Matcher<const View&> is_accurate(const Reference& reference) {
  return ::testing::MakeMatcher(new detail::AccuracyMatcher(reference));
}

/// The kernel writes the same bits to its outputs for each layout of each input.
inline ::testing::AssertionResult is_layout_invariant(const KernelUnderTest& kernel,
                                                      const std::vector<View>& inputs,
                                                      const KernelOutputs& outputs,
                                                      const LayoutCheck& check = {}) {
  const std::vector<std::string> lines = find_layout_dependence(kernel, inputs, outputs, check);
  ::testing::AssertionResult result(lines.empty());
  for (const std::string& line : lines) result << "\n  " << line;
  return result;
}

}  // namespace matchers
}  // namespace strideguard
