#include <algorithm>
#include <array>
#include <span>

#include <strideguard/detail/exchange.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>

namespace strideguard::detail {
namespace {

/// By DLPack's type code, and then by the size in bytes. A guarded launch looks up each tensor's.
constexpr auto dtypes_by_code = [] {
  constexpr int highest_code =
      std::ranges::max(dtype_table, {}, &DtypeInfo::dlpack_code).dlpack_code;
  constexpr std::int64_t widest = std::ranges::max(dtype_table, {}, &DtypeInfo::size).size;
  std::array<std::array<std::optional<Dtype>, widest + 1>, highest_code + 1> table{};
  for (const DtypeInfo& row : dtype_table) {
    if (row.dlpack_code >= 0) table[row.dlpack_code][row.size] = row.dtype;
  }
  return table;
}();

Dtype dlpack_dtype(const DlpackFields& tensor) {
  const auto code = static_cast<std::size_t>(tensor.code);
  const auto bits = static_cast<std::size_t>(tensor.bits) * static_cast<std::size_t>(tensor.lanes);
  if (code < dtypes_by_code.size() && bits % 8 == 0 && bits / 8 < dtypes_by_code[code].size()) {
    const std::optional<Dtype> dtype = dtypes_by_code[code][bits / 8];
    if (dtype && tensor.lanes == dlpack_lanes(*dtype)) return *dtype;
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
  const std::span shape(tensor.shape, rank);
  const auto base = reinterpret_cast<std::uintptr_t>(tensor.data);
  const auto with = [&](std::span<const std::int64_t> strides) {
    return View(reinterpret_cast<void*>(base == 0 ? 0 : base + tensor.byte_offset),
                dlpack_dtype(tensor), shape, strides, dlpack_device(tensor), tensor.storage);
  };
  return tensor.strides != nullptr ? with({tensor.strides, rank}) : with(contiguous_strides(shape));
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
