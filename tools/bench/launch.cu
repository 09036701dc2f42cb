// What the checks add to a valid launch of three tensors, and what a repair costs the host.

#include <cstdio>

#include <strideguard/strideguard.hpp>

#include "launch_timing.hpp"

namespace strideguard::bench {
namespace {

constexpr int rows = 2048;
constexpr int columns = 8;

using Add = Target<const float*, const float*, float*, std::int64_t, int, float>;

/// A backend as it is, but for the launch call itself.
class WithoutLaunch final : public detail::Adapter {
 public:
  explicit WithoutLaunch(const Add& real) : Adapter(real.function) {}
  void run(const detail::Function&, Device, const LaunchConfig&, void**) const override {}
};

/// Each way of launching that is timed. Every rule runs in each.
class Launches {
 public:
  explicit Launches(const Add& add)
      : add_(add),
        kernel_{"add",
                add,
                strict(in("x")).rows().pitch_align(16),
                strict(in("y")),
                strict(out("out")).promote("x", "y").may_alias("y"),
                stride_of("x", 0),
                size_of("x", 1),
                scalar("factor")},
        memory_(std::int64_t{3} * rows * columns * sizeof(float), add.function.backend->device()) {}

  /// Calls visit(name, its name among the targets or null, launch).
  template <class Visit>
  void for_each(const Visit& visit) const {
    visit("sg::launch", "a valid sg::launch", [this] {
      launch(add_, {.grid = 64, .block = 256}, x_, y_, sums_, columns, columns, 0.5F);
    });
    visit("Kernel that uses dtypes, shapes, layouts, 32-bit offsets and a stride",
          "a valid launch with a full contract", [this] { declared(x_, y_, sums_); });
    visit("the same, in place", nullptr, [this] { declared(x_, sums_, sums_); });
    visit("the same, on a batch of one", nullptr, [this] { declared(x_row_, y_row_, sums_row_); });
    visit("the same, building its three views each time", nullptr,
          [this] { declared(anew(x_), anew(y_), anew(sums_)); });
  }

  float* data() const { return static_cast<float*>(memory_.data()); }

  void repair() const {
    kernel_[{.grid = 64, .block = 256, .policy = Policy::copy}](x_, broadcast_, sums_, 0.5F);
  }

 private:
  static TensorDeclaration strict(TensorDeclaration tensor) {
    return tensor.dtype_variable("T").shape("rows", "cols").align(16).index_bits(32);
  }
  static View anew(const View& view) {
    return {static_cast<float*>(view.data()), {rows, columns}, {columns, 1}, view.device()};
  }
  View part(std::int64_t i) const {
    return memory_.view(Dtype::float32, {3 * rows, columns}).sliced(0, i * rows, (i + 1) * rows);
  }
  void declared(const View& a, const View& b, const View& result) const {
    kernel_[{.grid = 64, .block = 256}](a, b, result, 0.5F);
  }

  Add add_;
  Kernel<Add, TensorDeclaration, TensorDeclaration, TensorDeclaration, DerivedDeclaration,
         DerivedDeclaration, ScalarDeclaration>
      kernel_;
  Buffer memory_;

  View x_ = part(0);
  View y_ = part(1);
  View sums_ = part(2);
  View x_row_ = x_.sliced(0, 0, 1);
  View y_row_ = y_.sliced(0, 0, 1);
  View sums_row_ = sums_.sliced(0, 0, 1);
  View broadcast_ = y_.as_strided({rows, columns}, {1, 0});
};

void print_heading(const char* heading) { std::printf("\n%-72s %7s  quartiles\n", heading, "ns"); }

void print_row(const char* work, const Timing& time) {
  std::printf("%-72s %7.1f  %7.1f to %.1f\n", work, time.median * 1e9, time.low * 1e9,
              time.high * 1e9);
}

void time_without_launch(const Add& real) {
  const WithoutLaunch backend(real);
  const Launches launches(Add(backend.function()));
  print_heading(has_gpu() ? "A valid launch of three tensors, with the launch call left out"
                          : "A valid launch of three tensors, on the host backend");
  launches.for_each([](const char* work, const char*, const auto& launch_once) {
    const Trial trial = [&] { return seconds_per_call(100'000, launch_once); };
    print_row(work, summarise(take_turns(31, {trial})[0]));
  });
}

void empty_on_host(const float*, const float*, float*, std::int64_t, int, float) {}

#ifdef __CUDACC__

__global__ void empty_add(const float*, const float*, float*, std::int64_t, int, float) {}

void time_beside_raw_launch() {
  const Launches launches(empty_add);
  float* const data = launches.data();
  const Trial raw =
      burst([&] { empty_add<<<64, 256>>>(data, data, data, columns, columns, 0.5F); });
  const auto print_over_raw = [&](const char* work, const char* target, const Trial& trial,
                                  int rounds) {
    const Timing added = time_over(raw, trial, rounds);
    print_row(work, added);
    if (target != nullptr) record("launch", target, "ours", added);
  };

  print_heading("A launch of three tensors, less a raw launch");
  launches.for_each([&](const char* work, const char* target, const auto& launch_once) {
    print_over_raw(work, target, burst(launch_once), 2001);
  });
  set_log_handler([](std::string_view) {});
  print_over_raw("the same, repaired: a 64 KiB input is copied", nullptr,
                 burst([&] { launches.repair(); }), 101);
  print_over_raw("(a raw launch: the noise)", nullptr, raw, 2001);

  print_heading("For comparison");
  print_row("a raw <<<>>> launch", summarise(take_turns(1001, {raw})[0]));
  const Trial device_query = [] {
    int ordinal = 0;
    return seconds_per_call(100'000, [&] { cudaGetDevice(&ordinal); });
  };
  print_row("cudaGetDevice, which is added if several GPUs are visible",
            summarise(take_turns(31, {device_query})[0]));
}

#endif

}  // namespace

void bench_launch() {
#ifdef __CUDACC__
  if (has_gpu()) {
    time_without_launch(empty_add);
    return time_beside_raw_launch();
  }
#endif
  time_without_launch(host(empty_on_host));
}

}  // namespace strideguard::bench
