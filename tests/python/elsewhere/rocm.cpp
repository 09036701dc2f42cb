// Makes PyTorch tell DLPack that every tensor is on AMD's GPU 0. It has to be loaded globally
// before PyTorch, whose own function of this name it then replaces.

#include <cstdint>

namespace c10 {

struct Device {
  std::int8_t type;
  std::int8_t index;
};

}  // namespace c10

namespace at {

struct DLDevice {
  std::int32_t device_type;
  std::int32_t device_id;
};

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): it is PyTorch's.
DLDevice torchDeviceToDLDevice(c10::Device) {
  constexpr std::int32_t rocm = 10;
  return {rocm, 0};
}

}  // namespace at
