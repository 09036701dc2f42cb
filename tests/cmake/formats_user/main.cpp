#include <strideguard/dump.hpp>

int main() try {
  constexpr std::string_view layout =
      R"({"version": 1, "tensors": [{"dtype": "int8", "shape": [3], "strides": [2]}]})";
  const strideguard::Dump dump = strideguard::read_dump(strideguard::Bytes{layout, nullptr});
  return dump.tensors.at(0).strides == strideguard::Dims{2} ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
