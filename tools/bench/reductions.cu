// Reductions beside cuBLAS, and how often `exact` needs its second pass.

#include <cublas_v2.h>
#include <cuda_bf16.h>

#include <strideguard/detail/text.hpp>

#include "float_pairs.hpp"
#include "gpu_table.cuh"

namespace strideguard::bench {
namespace {

using detail::concat;

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Error(cublasGetStatusString(status));
}

View reshaped(const View& flat, const Dims& shape) {
  return flat.as_strided(shape, contiguous_strides(shape));
}

/// The default allocator, which remembers its largest request.
class Scratch final : public Allocator {
 public:
  void* allocate(std::int64_t bytes, Device device, Stream stream) override {
    largest = std::max(largest, bytes);
    return default_allocator().allocate(bytes, device, stream);
  }
  void deallocate(void* data, std::int64_t bytes, Device device, Stream stream) noexcept override {
    default_allocator().deallocate(data, bytes, device, stream);
  }

  std::int64_t largest = 0;
};

/// One call of dot_into, or of sum_into.
struct Work {
  View x;
  std::optional<View> y;
  std::optional<int> axis = all_axes;
  Method method = Method::exact;
  bool in_float_pairs = false;

  std::int64_t bytes() const { return x.bytes() + (y ? y->bytes() : 0); }
  void run(const Buffer& results, ReduceOptions options = {}) const {
    options.method = method;
    const View values = results.view(x.dtype(), axis ? Dims{x.shape()[1 - *axis]} : Dims{});
    if (y && in_float_pairs) return dot_in_float_pairs(values, x, *y, axis, options);
    y ? dot_into({values}, x, *y, axis, options) : sum_into({values}, x, axis, options);
  }
  std::string name() const {
    return concat(method, y ? " dot, " : " sum, ", x.dtype(),
                  y && y->dtype() != x.dtype() ? concat(" x ", y->dtype()) : "",
                  axis ? concat(" ", detail::shape_text(x.shape()), " axis ", *axis) : "",
                  in_float_pairs ? ", in float pairs" : "");
  }
};

class Reductions {
 public:
  Reductions() {
    check_cublas(cublasCreate(&cublas_));
    check_cublas(cublasSetPointerMode(cublas_, CUBLAS_POINTER_MODE_DEVICE));
  }
  ~Reductions() { cublasDestroy(cublas_); }
  Reductions(const Reductions&) = delete;
  Reductions& operator=(const Reductions&) = delete;

  template <class T>
  void usual_rows() const {
    const View x = filled<T>(a_, 1);
    const View y = filled<T>(b_, 2);
    row({x, y});
    if (x.dtype() != Dtype::float64) row({x, y, all_axes, Method::exact, true});
    row({x, y, all_axes, Method::kahan});
    row({x, y, all_axes, Method::pairwise});
    row({x, {}});
    for (const auto& [rows, axis] : axis_cases) {
      const Dims shape{rows, elements / rows};
      row({reshaped(x, shape), reshaped(y, shape), axis});
    }
  }

  void unusual_rows() const {
    const View x = filled<float>(a_, 1);
    const View y = filled<float>(b_, 2);
    const Dims odd{65536, 4095};
    row({reshaped(x, odd), reshaped(y, odd), 1});
    row({reshaped(x, odd), reshaped(y, odd), 0});
    row({x, filled<__nv_bfloat16>(b_, 2)});
  }

  /// The second half of each output's terms undoes the first, which no enclosure can prove.
  template <class T>
  void second_pass_row(std::int64_t rows) const {
    const View x = reshaped(filled<T>(a_, 1), {rows, 2, elements / rows / 2});
    const View y = reshaped(filled<T>(b_, 2), x.shape());
    copy(x.sliced(1, 1, 2), x.sliced(1, 0, 1).reversed(2).negated());
    copy(y.sliced(1, 1, 2), y.sliced(1, 0, 1).reversed(2));
    const Dims shape{rows, elements / rows};
    const Work work{reshaped(x, shape), reshaped(y, shape), rows > 1 ? 1 : all_axes};
    row(work, concat(", ", 100 * count_second_passes(work) / rows, "% second pass"));
  }

  template <class T>
  void rate_row(std::int64_t rows, std::optional<int> axis, std::int64_t count = elements,
                bool in_float_pairs = false) const {
    constexpr std::int64_t seeds = 100;
    const Buffer a(count * sizeof(T), current_gpu());
    const Buffer b(count * sizeof(T), current_gpu());
    const Dims shape{rows, count / rows};
    const Work work{a.view(*dtype_of<T>, shape), b.view(*dtype_of<T>, shape), axis, Method::exact,
                    in_float_pairs};
    Scratch scratch;
    std::int64_t second_passes = 0;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
      filled<T>(a, 2 * seed, count);
      filled<T>(b, 2 * seed + 1, count);
      second_passes += count_second_passes(work, &scratch);
    }
    const std::int64_t outputs = seeds * (axis ? shape[1 - *axis] : 1);
    const bool met = 100 * second_passes < outputs && 100 * scratch.largest < work.bytes();
    std::printf("%-62s %8ld of %-11ld %6.3f%%  both < 1%% %s\n",
                concat(work.name(), axis ? "" : concat(", 2^", std::ilogb(count))).c_str(),
                second_passes, outputs,
                100 * static_cast<double>(scratch.largest) / static_cast<double>(work.bytes()),
                verdict(met));
  }

  static constexpr std::array<std::pair<std::int64_t, int>, 3> axis_cases{
      {{elements / 8, 1}, {65536, 1}, {65536, 0}}};

 private:
  /// cuBLAS has no sum, no mixed dot and no dot along an axis. The peer of those is its whole dot
  /// of x's dtype over as many bytes.
  void row(const Work& work, const std::string& remark = "") const {
    const Dtype dtype = work.x.dtype();
    const cudaDataType type = dtype == Dtype::float64   ? CUDA_R_64F
                              : dtype == Dtype::float32 ? CUDA_R_32F
                                                        : CUDA_R_16BF;
    const auto count = static_cast<int>(work.bytes() / work.x.element_size() / 2);
    table_.row(
        work.name() + remark, "cuBLAS", work.bytes(), [&] { work.run(results_); },
        [&] {
          check_cublas(cublasDotEx(cublas_, count, a_.data(), type, 1, b_.data(), type, 1,
                                   results_.data(), type,
                                   type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F));
        });
  }

  std::int64_t count_second_passes(const Work& work, Allocator* allocator = nullptr) const {
    std::int64_t count = 0;
    const Buffer memory(sizeof(count), current_gpu());
    const View counter = memory.view(Dtype::int64, {});
    copy(counter, View(&count, {}, Device::host()));
    work.run(results_, {.allocator = allocator, .second_passes = &counter});
    detail::fetch(memory.device(), &count, memory.data(), memory.bytes(), nullptr);
    return count;
  }

  GpuTable table_{"reductions"};
  Buffer a_{elements * 8, current_gpu()};
  Buffer b_{elements * 8, current_gpu()};
  Buffer results_{elements, current_gpu()};
  cublasHandle_t cublas_ = nullptr;
};

}  // namespace

void bench_reductions() {
  const Reductions bench;
  bench.usual_rows<float>();
  bench.usual_rows<__nv_bfloat16>();
  bench.usual_rows<double>();
  bench.unusual_rows();
  bench.second_pass_row<float>(1);
  bench.second_pass_row<double>(1);
  bench.second_pass_row<float>(65536);
  bench.second_pass_row<double>(elements / 8);

  std::printf("\n%-62s %23s %7s  %s\n", "100 seeds of normal values", "second passes", "scratch",
              "target");
  bench.rate_row<float>(1, all_axes);
  bench.rate_row<__nv_bfloat16>(1, all_axes);
  bench.rate_row<double>(1, all_axes);
  for (const auto& [rows, axis] : Reductions::axis_cases) bench.rate_row<float>(rows, axis);
  bench.rate_row<__nv_bfloat16>(elements / 8, 1);
  bench.rate_row<double>(elements / 8, 1);
  bench.rate_row<float>(1, all_axes, elements, true);
  bench.rate_row<float>(elements / 8, 1, elements, true);
  bench.rate_row<float>(65536, 1, elements, true);

  std::size_t free = 0;
  std::size_t total = 0;
  detail::check_cuda(cudaMemGetInfo(&free, &total), "asking for the GPU's free memory");
  constexpr std::int64_t many = std::int64_t{1} << 31;
  if (free > 21 * many / 10 * sizeof(float)) bench.rate_row<float>(1, all_axes, many);
}

}  // namespace strideguard::bench
