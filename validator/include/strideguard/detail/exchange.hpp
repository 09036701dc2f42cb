#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <strideguard/view.hpp>

// The compiled part of dlpack.hpp and torch.hpp, which depends on no version of their headers.

namespace strideguard::detail {

/// What dlpack_view() takes: the fields of a DLTensor, and its storage if that is known.
struct DlpackFields {
  void* data;
  int device_type;
  int device_id;
  int rank;
  int code;
  int bits;
  int lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;
  std::uint64_t byte_offset;
  std::optional<Storage> storage{};
};

/// How many of DLPack's values one element holds.
constexpr int dlpack_lanes(Dtype dtype) { return dtype == Dtype::float4_e2m1fn_x2 ? 2 : 1; }

/// Throws InvalidArgument unless it is 1.
void require_dlpack_version(std::uint32_t major);

/// From c10::toString(ScalarType): "Float", "BFloat16", "Float8_e5m2".
std::optional<Dtype> dtype_of_scalar_type(std::string_view name);

}  // namespace strideguard::detail
