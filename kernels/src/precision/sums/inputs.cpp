#include "precision/sums/inputs.hpp"

#include <strideguard/copy.hpp>

#include "common/executors.hpp"
#include "common/operands.hpp"
#include "common/parallel.hpp"
#include "precision/sums/matmul.hpp"
#include "reduce/exact/host/exact.hpp"

namespace strideguard::detail {
namespace {

Reduction check_sums(const ExactSums& sums, const View* values = nullptr) {
  return check_reduction({&sums.x, sums.y ? &*sums.y : nullptr, values}, sums.axes, sums.stream);
}

View paper_result(const Dims& shape, Dtype dtype) {
  return {static_cast<void*>(nullptr), dtype, shape, contiguous_strides(shape), Device::host()};
}

std::vector<double> correctly_rounded(const ExactSums& on_host, const Dims& shape, Dtype dtype) {
  const Buffer buffer(paper_result(shape, dtype).bytes(), Device::host());
  const View values = buffer.view(dtype, shape);
  exact_on_host(check_sums(on_host, &values), {});
  return as_doubles(values);
}

}  // namespace

SumShape shape_of(const ExactSums& sums) {
  if (sums.epilogue) return check_matmul(sums).sums;
  const Reduction reduction = check_sums(sums);
  return {reduction.output_shape, reduction.terms(), reduction.dtype};
}

SumInputs::SumInputs(const ExactSums& sums)
    : sums_(sums),
      shape_(shape_of(sums)),
      count_(paper_result(shape_.shape, Dtype::uint8).count()),
      copies_(sums.stream) {
  views_.push_back(copies_.of(sums.x));
  if (sums.y) views_.push_back(copies_.of(*sums.y));
  on_host_ = terms_of(views_);
  if (!sums.epilogue) return;
  device_ = check_matmul(sums).device;
  read_epilogue();
}

TermWalk SumInputs::terms_of(std::span<const View> views) const {
  const Dims shape = *broadcast_together(views.front().shape(), views.back().shape());
  const Dims is_reduced = mark_reduced(sums_.axes, shape);
  const View x = views.front().expanded(shape);
  const View y = views.back().expanded(shape);
  const View* const second = views.size() > 1 ? &y : nullptr;
  // The axes keep the order of their indices, which is the order in which a matmul adds.
  Axes<2> outputs;
  Axes<2> reduced;
  for (int axis = x.rank(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    (is_reduced[axis] ? reduced : outputs)
        .push_back({shape[axis], {byte_stride(&x, axis), byte_stride(second, axis)}});
  }
  const auto take_unless_it_moves = [&](std::size_t input) {
    if (outputs.empty() || outputs.front().strides[input] != 0) return Axis<2>{};
    const Axis<2> taken = outputs.front();
    outputs.erase(outputs.begin());
    return taken;
  };
  const Axis<2> columns = take_unless_it_moves(0);
  const Axis<2> rows = take_unless_it_moves(1);
  if (outputs.empty()) outputs.emplace_back();
  if (reduced.empty()) reduced.emplace_back();
  return {{static_cast<const std::byte*>(x.data()),
           second != nullptr ? static_cast<const std::byte*>(y.data()) : nullptr},
          {ElementType(x), ElementType(y)},
          rows,
          columns,
          count_positions(outputs),
          shape_.terms,
          Indexer<2, WideIndex>(outputs),
          Indexer<2, WideIndex>(reduced)};
}

bool SumInputs::has_scale() const {
  const std::optional<Epilogue>& epilogue = sums_.epilogue;
  return epilogue && (epilogue->scale_a || epilogue->scale_b || epilogue->scale != 1);
}

void SumInputs::read_epilogue() {
  if (!has_bias() && !has_scale()) return;
  const std::array views{sums_.epilogue->bias, sums_.epilogue->scale_a, sums_.epilogue->scale_b};
  constexpr std::array names{"the bias", "scale_a", "scale_b"};
  DtypeSet numbers = float_dtypes;
  for (const Dtype dtype : {Dtype::int32, Dtype::float8_e8m0fnu}) numbers.insert(dtype);

  epilogue_ = {{{0.0}, {1.0}, {1.0}}};
  Axes<3> axes(shape_.shape.size() + 1);
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (!views[i]) continue;
    require_values(*views[i], names[i], numbers, views[i]->shape(), "");
    epilogue_[i] = as_doubles(*views[i], sums_.stream);
    if (views[i]->count() == 1) continue;
    const View spread = paper_result(views[i]->shape(), Dtype::uint8).expanded(shape_.shape);
    for (int axis = 0; axis < spread.rank(); ++axis) {
      Axis<3>& walked = axes[spread.rank() - 1 - axis];
      walked.size = spread.shape()[axis];
      walked.strides[i] = byte_stride(&spread, axis);
    }
  }
  epilogue_indices_.emplace(axes);
}

SumInputs::Affine SumInputs::epilogue_at(std::int64_t position) const {
  if (!epilogue_indices_) return {};
  const auto [bias, a, b] = (*epilogue_indices_)(position);
  return {sums_.epilogue->scale * epilogue_[1][a] * epilogue_[2][b], epilogue_[0][bias]};
}

Moments SumInputs::after_epilogue(Moments moments, std::int64_t position) const {
  if (!epilogue_indices_) return moments;
  const auto [scale, bias] = epilogue_at(position);
  // A kernel may start from the bias, which is then in every partial sum.
  return {moments.sum * scale + bias, moments.magnitude * std::abs(scale) + std::abs(bias),
          std::hypot(moments.wander * scale, bias), moments.count + (bias != 0 ? 1.0F : 0.0F),
          moments.agreement};
}

AllMoments SumInputs::moments(const TermRule& rule) const {
  AllMoments all(count_);
  if (count_ == 0) return all;
  if (device_ == Device::host()) {
    moments_on_host(*on_host_, rule, all.data());
  } else {
    const Buffer found(count_ * std::int64_t{sizeof(Moments)}, device_, sums_.stream);
    moments_on_gpu(terms_of(std::array{sums_.x, *sums_.y}), rule,
                   static_cast<Moments*>(found.data()), sums_.stream);
    fetch(device_, all.data(), found.data(), found.bytes(), sums_.stream);
  }
  if (!epilogue_indices_) return all;
  in_parallel(count_threads(0, 32 * count_), count_, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) all[i] = after_epilogue(all[i], i);
  });
  return all;
}

AllMoments SumInputs::truth(Dtype result) const {
  AllMoments all = moments({});
  if (sums_.epilogue || count_ == 0) return all;
  // Two doubles do not hold a sum that cancels by more than 2^50, and the exact reduction does.
  const ExactSums on_host{views_.front(), is_dot() ? std::optional(views_.back()) : std::nullopt,
                          sums_.axes};
  const std::vector<double> sums = correctly_rounded(on_host, shape_.shape, Dtype::float64);
  const bool is_narrower = result != Dtype::float64 && reducible_dtypes.contains(result);
  const std::vector<double> expected =
      is_narrower ? correctly_rounded(on_host, shape_.shape, result) : sums;
  const ResultRounding rounding(is_narrower ? result : Dtype::float64);
  for (std::int64_t i = 0; i < count_; ++i) {
    const bool rounds_twice = !rounding.is_rounding_of(expected[i], sums[i]);
    all[i].sum = rounds_twice ? std::nextafter(sums[i], expected[i]) : sums[i];
  }
  return all;
}

Moments SumInputs::moments_at(std::int64_t position, const TermRule& rule) const {
  return after_epilogue(detail::moments_at(*on_host_, rule, position), position);
}

std::vector<double> SumInputs::factor_magnitudes() const {
  std::vector<double> magnitudes(count_);
  for (std::size_t left_out = 0; left_out < views_.size() && is_dot(); ++left_out) {
    TermWalk terms = *on_host_;
    terms.inputs[left_out] = nullptr;
    for (std::int64_t i = 0; i < count_; ++i) {
      magnitudes[i] += detail::moments_at(terms, {}, i).magnitude * std::abs(epilogue_at(i).scale);
    }
  }
  return magnitudes;
}

double SumInputs::sum_with(std::size_t input, const View& view, std::int64_t position,
                           const TermRule& rule) const {
  std::vector<View> views = views_;
  views[input] = view;
  return after_epilogue(detail::moments_at(terms_of(views), rule, position), position).sum;
}

}  // namespace strideguard::detail
