#include <pthread.h>

#include <strideguard/detail/process_state.hpp>

namespace strideguard::detail {
namespace {

constinit std::mutex shared_mutex;

void release_after_fork() { shared_mutex.unlock(); }

[[gnu::constructor]] void hold_during_forks() {
  pthread_atfork([] { shared_mutex.lock(); }, release_after_fork, release_after_fork);
}

}  // namespace

std::mutex& process_mutex() { return shared_mutex; }

}  // namespace strideguard::detail
