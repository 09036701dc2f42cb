// The part of linked.cpp that needs the launcher. CMake builds it, since it knows what to link.

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

namespace {

void twice(const float* x, float* out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = 2 * x[i];
}

}  // namespace

void launch_linked(const sg::View& x, const sg::View& out) {
  static const sg::Kernel kernel{"twice", sg::host(twice), sg::in("x"), sg::out("out"),
                                 sg::scalar("count")};
  kernel[{}](x, out, x.count());
}
