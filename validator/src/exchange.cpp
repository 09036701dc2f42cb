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
  if (const auto known = known_dlpack_dtype(tensor.code, tensor.bits, tensor.lanes)) return *known;
  const std::int64_t bits = std::int64_t{tensor.bits} * tensor.lanes;
  if (const auto opaque = bits % 8 == 0 ? opaque_dtype(bits / 8) : std::nullopt) return *opaque;
  throw InvalidArgument(concat("DLPack's type code ", tensor.code, " with ", tensor.bits,
                               " bits and ", tensor.lanes, tensor.lanes == 1 ? " lane" : " lanes",
                               " is not a known dtype, and only elements of 1, 2, 4, 8 or 16 whole "
                               "bytes can be taken as opaque bits"));
}

Device dlpack_device(const DlpackFields& tensor) {
  enum Type : std::uint8_t { cpu = 1, cuda = 2, cuda_host = 3, rocm_host = 11, cuda_managed = 13 };
  const int type = tensor.device_type;
  if (type == cpu || type == cuda_host || type == rocm_host) return Device::host();
  if (type == cuda) return Device::cuda(tensor.device_id);
  if (type == cuda_managed) return Device::managed();
  throw InvalidArgument(concat("DLPack's device type ", type, " is neither the host nor CUDA"));
}

}  // namespace

std::optional<Dtype> known_dlpack_dtype(int code, int bits, int lanes) {
  const auto row = static_cast<std::size_t>(code);
  const auto width = static_cast<std::size_t>(bits) * static_cast<std::size_t>(lanes);
  if (row >= dtypes_by_code.size() || width % 8 != 0 || width / 8 >= dtypes_by_code[row].size())
    return std::nullopt;
  const std::optional<Dtype> dtype = dtypes_by_code[row][width / 8];
  return dtype && lanes == dlpack_lanes(*dtype) ? dtype : std::nullopt;
}

std::string device_text(Device device) {
  return is_amd_gpu(device) ? concat("rocm:", device.index - first_amd_gpu) : to_string(device);
}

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
