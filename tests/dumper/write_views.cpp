// write_views FILE host|gpu: dumps views of the bytes 0, 1, ... 250, 0, 1, ... for PyTorch to load.

#include <iostream>

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/dumper.hpp>

namespace sg = strideguard;

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const bool on_gpu = std::string_view(argv[2]) == "gpu";
  if (on_gpu && !sg::has_gpu()) return 77;
  std::vector<std::uint8_t> bytes(3 << 20);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::uint8_t>(i % 251);
  const sg::Device device = on_gpu ? sg::current_gpu() : sg::Device::host();
  const auto upload = [&] {
    sg::Buffer buffer(std::ssize(bytes), device);
    sg::copy(buffer.view(sg::Dtype::uint8, {bytes.size()}),
             sg::View(bytes.data(), {bytes.size()}, sg::Device::host()));
    return buffer;
  };
  const sg::Buffer first = upload();
  const sg::Buffer second = upload();

  std::vector<sg::View> views;
  views.reserve(sg::dtype_table.size());
  for (const sg::DtypeInfo& type : sg::dtype_table) {
    views.push_back(
        first.view(type.dtype, {}).as_strided({3, 5}, {1, 7}, 2).named(std::string(type.name)));
  }
  const sg::View ints = second.view(sg::Dtype::int32, {1024, 768});
  views.push_back(ints.transposed().named("transposed"));
  views.push_back(ints.as_strided({2048, 8}, {1, 0}, 3).named("broadcast"));
  views.push_back(ints.sliced(1, 4, 9).reversed(0).named("reversed"));
  views.push_back(ints.sliced(0, 0, 0).named("empty"));
  views.push_back(ints.as_strided({2}, {1}, ints.count() - 1).named("outside"));
  views.push_back(first.view(sg::Dtype::complex64, {4}).conjugated().named("conj"));
  views.push_back(first.view(sg::Dtype::float32, {4}).negated().named("neg"));
  views.emplace_back(static_cast<char*>(second.data()) + 1, sg::Dtype::int32, sg::Dims{4},
                     sg::Dims{1}, device);
  views.back() = views.back().named("misaligned");
  views.push_back(sg::View(static_cast<float*>(nullptr), {3}, device).named("null"));
  for (const std::string& loss : sg::dump_tensors(argv[1], views)) std::cout << loss << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
