#include "precision/sums/causes.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "precision/sums/missing_terms.hpp"
#include "precision/value_causes.hpp"

namespace strideguard::detail {
namespace {

/// The view as a kernel sees it if it takes it to be dense, by rows or else by the columns of each
/// matrix. There is none if that read would leave the view's memory.
std::optional<View> read_as_dense(const View& view, bool by_columns) {
  std::vector<int> axes;
  for (int axis = view.rank(); axis-- > 0;) {
    if (view.shape()[axis] > 1 && view.strides()[axis] != 0) axes.push_back(axis);
  }
  if (by_columns && axes.size() < 2) return std::nullopt;
  if (by_columns) std::swap(axes[0], axes[1]);
  Dims strides = view.strides();
  std::int64_t stride = 1;
  for (const int axis : axes) {
    strides[axis] = std::exchange(stride, stride * view.shape()[axis]);
  }
  if (strides == view.strides() || stride * view.element_size() > view.byte_range().end) {
    return std::nullopt;
  }
  return view.as_strided(view.shape(), strides);
}

std::string misread_cause(const SumInputs& inputs, const TermRule& rule, const Suspects& suspects) {
  for (std::size_t input = 0; input < inputs.views().size(); ++input) {
    for (const bool by_columns : {false, true}) {
      const std::optional<View> misread = read_as_dense(inputs.views()[input], by_columns);
      const auto sum_at = [&](std::int64_t i) { return inputs.sum_with(input, *misread, i, rule); };
      if (!misread || !suspects.are_explained_by(sum_at)) continue;
      return concat("The ", input == 0 ? "first" : "second", " input was read ",
                    by_columns ? "as if it were stored transposed."
                               : "flat, as if it were contiguous. The kernel ignores its strides.");
    }
  }
  return "";
}

std::string bias_cause(const Evidence& evidence, const Suspects& suspects) {
  if (!evidence.inputs.has_bias()) return "";
  for (const double sign : {-1.0, 1.0}) {
    const auto changed = [&](std::int64_t i) {
      return evidence.truth[i].sum + sign * evidence.inputs.epilogue_at(i).bias;
    };
    if (!suspects.are_explained_by(changed)) continue;
    return sign < 0 ? "The bias was not added." : "The bias was added twice.";
  }
  return "";
}

/// The finest coarser summation that explains the wrong elements.
std::optional<Coarser> explaining_summation(const Evidence& evidence, const Summation& stated,
                                            const Suspects& suspects) {
  for (const Coarser& coarser : coarser_summations(evidence.inputs, stated)) {
    for (const Arithmetic& arithmetic : right_arithmetics(evidence.inputs, coarser.summation)) {
      const SumsOutcome outcome = judge(evidence, arithmetic, suspects.positions());
      if (outcome.verdict != Explanation::not_explained) return coarser;
    }
  }
  return std::nullopt;
}

}  // namespace

void find_cause(Comparison& comparison, const Evidence& evidence, const Arithmetic& arithmetic,
                const SumsOutcome& outcome, const Summation& stated) {
  const SumInputs& inputs = evidence.inputs;
  const Suspects suspects(
      evidence.actual, [&](std::int64_t i) { return evidence.truth[i].sum; }, evidence.rounding,
      outcome.failed, inputs.sample_size());
  std::string& cause = comparison.diagnosis.cause;
  // A lone zero may as well be a sum that cancelled.
  if (inputs.count() > 1) cause = suspects.gross_cause(evidence.shape);
  for (const Arithmetic& each : right_arithmetics(inputs, stated)) {
    if (cause.empty() && each.rule.chain == 0) cause = misread_cause(inputs, each.rule, suspects);
  }
  if (cause.empty()) cause = bias_cause(evidence, suspects);
  if (cause.empty()) cause = missing_terms_cause(evidence, arithmetic, suspects.positions());
  if (!cause.empty()) return;

  // Coarser rounding reaches many elements, where a fault may be in a few.
  const bool is_widespread = outcome.not_explained == 0 ||
                             outcome.not_explained == inputs.count() ||
                             outcome.not_explained > 1 + inputs.count() / 100;
  const std::optional<Coarser> coarser =
      is_widespread ? explaining_summation(evidence, stated, suspects) : std::nullopt;
  // Other products are modelled to the bit. Other sums only allow an error of some size, and so a
  // constant factor says more than they do.
  if (!coarser || coarser->summation.products == stated.products) {
    cause = suspects.uniform_cause();
    const Dims& shape = evidence.shape;
    if (cause.empty() && shape.size() > 1) cause = suspects.line_cause(shape[shape.size() - 1]);
  }
  if (!cause.empty() || !coarser) return;
  cause = coarser->cause;
  comparison.alternative = coarser->summation;
}

}  // namespace strideguard::detail
