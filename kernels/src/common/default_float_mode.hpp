#pragma once

#include <cfenv>

namespace strideguard::detail {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. Linking with
/// -ffast-math, or torch.set_flush_denormal(True), leaves a thread flushing them to zero.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&callers_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t callers_{};
};

}  // namespace strideguard::detail
