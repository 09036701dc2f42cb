#include <algorithm>
#include <span>

#include <strideguard/detail/exchange.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>

namespace strideguard::detail {
namespace {

Dtype dlpack_dtype(const DlpackFields& tensor) {
  for (const DtypeInfo& row : dtype_table) {
    const int lanes = row.dtype == Dtype::float4_e2m1fn_x2 ? 2 : 1;
    if (row.dlpack_code == tensor.code && tensor.lanes == lanes &&
        std::int64_t{tensor.bits} * lanes == 8 * row.size) {
      return row.dtype;
    }
  }
  throw InvalidArgument(concat("no dtype has DLPack's type code ", tensor.code, " with ",
                               tensor.bits, " bits and ", tensor.lanes,
                               tensor.lanes == 1 ? " lane" : " lanes"));
}

Device dlpack_device(const DlpackFields& tensor) {
  enum Type : std::uint8_t { cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13 };
  if (tensor.device_type == cpu || tensor.device_type == cuda_host) return Device::host();
  if (tensor.device_type == cuda) return Device::cuda(tensor.device_id);
  if (tensor.device_type == cuda_managed) return Device::managed();
  throw InvalidArgument(
      concat("DLPack's device type ", tensor.device_type, " is neither the host nor CUDA"));
}

}  // namespace

View dlpack_view(const DlpackFields& tensor) {
  if (tensor.rank < 0 || (tensor.rank > 0 && tensor.shape == nullptr)) {
    throw InvalidArgument(concat("a DLPack tensor of rank ", tensor.rank, " has no shape"));
  }
  const auto rank = static_cast<std::size_t>(tensor.rank);
  const Dims shape = std::span(tensor.shape, rank);
  const auto base = reinterpret_cast<std::uintptr_t>(tensor.data);
  return {
      reinterpret_cast<void*>(base == 0 ? 0 : base + tensor.byte_offset), dlpack_dtype(tensor),
      shape,
      tensor.strides != nullptr ? Dims(std::span(tensor.strides, rank)) : contiguous_strides(shape),
      dlpack_device(tensor)};
}

void require_dlpack_version(std::uint32_t major) {
  if (major != 1) throw InvalidArgument(concat("DLPack's major version is ", major, ", not 1"));
}

std::optional<Dtype> dtype_of_scalar_type(std::string_view name) {
  // The rest differ from Python's names only in case.
  constexpr auto irregular =
      std::to_array<std::pair<std::string_view, Dtype>>({{"Byte", Dtype::uint8},
                                                         {"Char", Dtype::int8},
                                                         {"ComplexHalf", Dtype::complex32},
                                                         {"ComplexFloat", Dtype::complex64},
                                                         {"ComplexDouble", Dtype::complex128}});
  for (const auto& [known, dtype] : irregular) {
    if (known == name) return dtype;
  }
  std::string python_name = concat("torch.", name);
  std::ranges::transform(python_name, python_name.begin(), lower_case);
  return parse_dtype(python_name);
}

}  // namespace strideguard::detail
