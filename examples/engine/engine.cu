// An inference engine that links strideguard::inference. Each right launch runs, and each wrong one
// is refused before it does.

#include <deque>
#include <iostream>

#include "scenes.cuh"

int main() try {
  namespace sg = strideguard;
  constexpr int skipped = 77;
  if (!sg::has_gpu()) return skipped;

  std::deque<sg::Buffer> memory;
  const auto zeros = [&](sg::Dtype dtype, const sg::Dims& shape) {
    std::int64_t bytes = sg::info(dtype).size;
    for (const std::int64_t size : shape) bytes *= size;
    const sg::Buffer& buffer = memory.emplace_back(bytes, sg::Device::cuda(0));
    cudaMemset(buffer.data(), 0, bytes);
    return buffer.view(dtype, shape);
  };
  const auto on_the_gpu = [](auto kernel) { return kernel; };
  int surprises = 0;
  for (const auto& [name, fault, launch] :
       engine::scenes(engine::Launches<decltype(on_the_gpu)>{on_the_gpu}, zeros)) {
    std::cout << "== " << name << ": ";
    try {
      launch();
      sg::synchronize();
      std::cout << "runs\n";
      surprises += fault ? 1 : 0;
    } catch (const sg::Refusal& refusal) {
      std::cout << refusal.what() << '\n';
      surprises += std::ranges::count(refusal.findings(), fault, &sg::Finding::rule) == 0 ? 1 : 0;
    }
  }
  return surprises;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
