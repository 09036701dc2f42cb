// A model failed on one backend in three ways, and none of them said why.

#include <cstdint>
#include <iostream>
#include <vector>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

constexpr const char* source = R"(
extern "C" __global__ void embed(const int* ids, float* table) {
  table[ids[threadIdx.x] * WIDTH] += 1;
})";

/// Prints the error that the work must end in.
template <class Expected, class Work>
bool fails(const Work& work) try {
  work();
  return false;
} catch (const Expected& error) {
  std::cout << error.what() << "\n\n";
  return true;
}

int main() try {
  if (!sg::has_gpu()) {
    std::cout << "This example needs a GPU.\n";
    return 77;
  }
  const bool shows_log = fails<sg::CompileError>([] { sg::Module::from_source(source); });

  const sg::Module module = sg::Module::from_source(source, {.flags = {"-DWIDTH=4096L"}});
  const sg::Kernel embed{"embed", module.function<const int*, float*>("embed"),
                         sg::in("ids").convert()};
  const sg::Buffer ids(16, sg::current_gpu());
  const sg::Buffer table(4, sg::current_gpu());
  const auto embed_ids = [&](std::vector<std::int64_t> values) {
    sg::copy(ids.view(sg::Dtype::int64, {2}), sg::view(std::span(values)));
    embed[{.block = 2, .policy = sg::Policy::copy}](ids.view(sg::Dtype::int64, {2}),
                                                    table.view(sg::Dtype::float32, {1}));
  };
  const bool checks_narrowing = fails<sg::Refusal>([&] { embed_ids({0, 5'000'000'000}); });

  sg::set_synchronous(true);
  const bool names_launch = fails<sg::CudaError>([&] { embed_ids({0, 2'000'000'000}); });
  return shows_log && checks_narrowing && names_launch ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
