#pragma once

#include <pthread.h>

namespace strideguard::python {

/// This thread's own T, which is made at its first use and ends with the thread. Unlike a
/// thread_local, the main thread's is never destroyed, since static destructors may still launch.
template <class T>
T& per_thread() {
  static thread_local T* own = nullptr;
  if (own != nullptr) [[likely]]
    return *own;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* value) {
      own = nullptr;
      delete static_cast<T*>(value);
    });
    return made;
  }();
  own = new T;
  pthread_setspecific(key, own);
  return *own;
}

}  // namespace strideguard::python
