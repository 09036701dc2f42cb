#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "precision/sums/rounding_model.hpp"

namespace strideguard::detail {

/// A result, beside the true sums.
struct Evidence {
  /// It checks the result.
  Evidence(const View& result, const SumInputs& sums, const Summation& stated, Stream stream);

  const SumInputs& inputs;
  Dims shape;
  Dtype dtype;
  std::vector<double> actual;
  AllMoments truth;
  /// To the result's dtype, or to the inputs' if the result has plainly been widened from that.
  ResultRounding rounding;
  /// A dtype that the total may have been rounded to on the way, if any.
  std::optional<Dtype> stored;
  /// Whether the sums may have been rounded to the result's dtype before the bias was added.
  bool may_round_before_bias = false;
};

/// How a result fares under one arithmetic.
struct SumsOutcome {
  Explanation verdict = Explanation::rounding_only;
  std::int64_t inconclusive = 0;
  std::int64_t not_explained = 0;
  ElementError worst;
  ElementError most_ulps;
  std::string together;
  std::vector<std::uint8_t> failed;  ///< A 1 for each element that is not explained.
};

/// Judges each element by the proven bound and the statistical limit, and then all of them
/// together. With `positions`, it judges just those.
SumsOutcome judge(const Evidence& evidence, const Arithmetic& arithmetic,
                  std::span<const std::int64_t> positions = {});

}  // namespace strideguard::detail
