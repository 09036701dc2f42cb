#include "common/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "common/portable.hpp"

namespace strideguard::detail {
namespace {

/// Fewer than the machine has, under taskset or in an MPI rank that is bound to a core.
int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

}  // namespace

int count_threads(int limit, std::int64_t work, std::int64_t work_per_thread) {
  const std::int64_t worthwhile = work / work_per_thread;
  if (worthwhile <= 1) return 1;
  return static_cast<int>(lesser(worthwhile, limit > 0 ? limit : usable_cores()));
}

void in_parallel(int threads, std::int64_t count,
                 const std::function<void(std::int64_t, std::int64_t)>& run) {
  if (threads == 1 || count <= 1) return run(0, count);
  const std::int64_t size = ceil_div(count, std::int64_t{threads} * tuning::host_tasks_per_thread);
  std::atomic<std::int64_t> next = 0;
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (std::int64_t begin = 0; (begin = next.fetch_add(size)) < count;) {
        run(begin, lesser(begin + size, count));
      }
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  };
  std::vector<std::jthread> helpers;
  try {
    while (std::ssize(helpers) + 1 < lesser(threads, count)) helpers.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The threads that did start do it all.
  }
  work();
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace strideguard::detail
