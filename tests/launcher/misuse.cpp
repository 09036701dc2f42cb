// Each MISUSE must fail to compile, with the message that tests/CMakeLists.txt expects.

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

void scale(float*, int, float) {}

void use([[maybe_unused]] const sg::View& x) {
#if MISUSE == 1
  sg::launch(scale, {}, static_cast<float*>(x.data()), 1, 2.0F);
#elif MISUSE == 2
  sg::launch(scale, {}, x, 1);
#elif MISUSE == 3
  sg::launch(scale, {}, x, 2.0F, 1);
#elif MISUSE == 4
  sg::launch(scale, {}, x, x, 2.0F);
#elif MISUSE == 5
  sg::Kernel("scale", scale, sg::inout("x"), sg::scalar("n"), sg::stride_of("x", 0))[{}](x, 1);
#elif MISUSE == 6
  sg::launch(scale, {}, x, sg::fill_in, 2.0F);
#elif MISUSE == 7
  sg::launch(scale, {}, x, 1, "2");
#elif MISUSE == 8
  sg::launch(scale, {1, 32, 1024}, x, 1, 2.0F);
#else
  sg::launch(scale, {}, x, 1, 2.0F);
#endif
}
