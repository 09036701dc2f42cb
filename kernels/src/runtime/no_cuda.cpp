// The GPU side of a build without the CUDA Toolkit.

#include <strideguard/detail/driver.hpp>

#include "changes/answers.hpp"
#include "common/executors.hpp"

namespace strideguard {

bool has_gpu() { return false; }

bool detail::has_one_gpu() { return false; }

int detail::runtime_version() { return 0; }

std::string detail::gpu_problem() { return "This strideguard was built without CUDA."; }

Device current_gpu() {
  constexpr int no_device = 100;  // cudaErrorNoDevice
  detail::throw_no_gpu(no_device);
}

void synchronize(Stream) { current_gpu(); }

void preload() { current_gpu(); }

View located(const View& view) { return detail::ask_driver_for_location(view).view; }

namespace detail {

bool is_capturing(Stream) { return false; }

void copy_on_gpu(const CopyPlan&, Stream, const tuning::Copy&) { current_gpu(); }

void copy_changes_on_gpu(const ChangesPlan&, Stream) { current_gpu(); }

std::uint32_t* take_answers() {
  current_gpu();
  return nullptr;
}

void give_back_answers(std::uint32_t*) {}

void compare_on_gpu(const void*, const void*, std::int64_t, std::uint32_t*, int, Stream) {
  current_gpu();
}

void convert_on_gpu(const ConvertPlan&, Stream, const tuning::Copy&) { current_gpu(); }

void find_misfit_on_gpu(const ConvertPlan&, void*, Stream) { current_gpu(); }

void reduce_on_gpu(const ReducePlan&, void*, Stream) { current_gpu(); }

GpuTraits traits_of(int) { return {}; }

void exact_on_gpu(const ExactPlan&, void*, Stream) { current_gpu(); }

void accumulate_on_gpu(const Reduction&, std::int64_t*, Stream) { current_gpu(); }

void round_on_gpu(const View&, const std::int64_t*, Stream) { current_gpu(); }

void moments_on_gpu(const TermWalk&, const TermRule&, Moments*, Stream) { current_gpu(); }

void* allocate_on_gpu(std::int64_t, int, Stream) {
  current_gpu();
  return nullptr;
}

void free_on_gpu(void*, Stream) noexcept {}

}  // namespace detail
}  // namespace strideguard
