#include <cstring>

#include <strideguard/accumulator.hpp>
#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>

#include "common/executors.hpp"
#include "reduce/exact/fixed_point.hpp"
#include "reduce/exact/host/exact.hpp"
#include "reduce/problem.hpp"

namespace strideguard {
namespace {

namespace fixed_point = detail::fixed_point;

static_assert(Accumulator::words == fixed_point::words);

void run(const detail::Reduction& reduction, void* state, const ReduceOptions& options) {
  auto* const words = static_cast<std::int64_t*>(state);
  if (reduction.device != Device::host()) {
    return detail::accumulate_on_gpu(reduction, words, options.stream);
  }
  detail::accumulate_on_host(reduction, words, {options.threads});
}

void accumulate_in(const View& state, const View& x, const View* y, const ReduceOptions& options) {
  run(detail::check_reduction({.x = &x, .y = y, .state = &state}, all_axes, options.stream),
      state.data(), options);
}

Accumulator shard_of(const View& x, const View* y, const ReduceOptions& options) {
  const detail::Reduction reduction = detail::check_reduction({&x, y}, all_axes, options.stream);
  Accumulator shard;
  if (reduction.device == Device::host()) {
    run(reduction, shard.state().data(), options);
    return shard;
  }
  const Buffer buffer(sizeof(Accumulator), reduction.device, options.stream, options.allocator);
  copy(buffer.view(Dtype::int64, {Accumulator::words}),
       View(shard.state().data(), {Accumulator::words}, Device::host()), options.stream);
  run(reduction, buffer.data(), options);
  detail::fetch(reduction.device, shard.state().data(), buffer.data(), buffer.bytes(),
                options.stream);
  return shard;
}

std::uint64_t rounded_code(const void* state, Dtype dtype) {
  fixed_point::Number words{};
  std::memcpy(words.data(), state, sizeof(words));
  return fixed_point::round(words.data(), info(dtype).format);
}

}  // namespace

void Accumulator::add(const View& x, const View& y, const ReduceOptions& options) {
  merge(shard_of(x, &y, options));
}

void Accumulator::add(const View& x, const ReduceOptions& options) {
  merge(shard_of(x, nullptr, options));
}

void Accumulator::merge(const Accumulator& other) {
  fixed_point::merge(state_.data(), other.state_.data());
}

double Accumulator::value(Dtype dtype) const {
  const std::uint64_t code = rounded_code(state_.data(), detail::require_reducible(dtype));
  return detail::decode(code, info(dtype).format);
}

void accumulate(const View& state, const View& x, const View& y, const ReduceOptions& options) {
  accumulate_in(state, x, &y, options);
}

void accumulate(const View& state, const View& x, const ReduceOptions& options) {
  accumulate_in(state, x, nullptr, options);
}

void round_into(const View& value, const View& state, Stream stream) {
  if (detail::check_rounding(value, state, stream) != Device::host()) {
    return detail::round_on_gpu(value, static_cast<const std::int64_t*>(state.data()), stream);
  }
  const std::uint64_t code = rounded_code(state.data(), value.dtype());
  std::memcpy(value.data(), &code, value.element_size());
}

}  // namespace strideguard
