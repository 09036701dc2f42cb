#pragma once

#include <mutex>

namespace strideguard::detail {

/// The one mutex of the library's host-side state. fork() waits for it, so a child never inherits
/// it locked by a thread that the child does not have. Call no code of the user's while holding it.
std::mutex& process_mutex();

/// A T that all threads share. It is made at its first use and never destroyed, since static
/// destructors may still launch. `state->member` holds process_mutex() to the end of the statement.
template <class T>
class ProcessState {
 public:
  struct Locked {
    std::unique_lock<std::mutex> lock;
    T* value;

    T* operator->() const { return value; }
  };

  Locked operator->() { return locked(); }
  Locked locked() {
    std::unique_lock lock(process_mutex());
    if (value_ == nullptr) value_ = new T;
    return {std::move(lock), value_};
  }

 private:
  T* value_ = nullptr;
};

}  // namespace strideguard::detail
