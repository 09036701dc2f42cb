#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

#include "binding.hpp"

namespace strideguard::python {

using DlTensor = nb::dlpack::dltensor;

// The parts of DLPack 1's ABI that nanobind does not declare.

struct DlVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

struct DlVersionedTensor {
  DlVersion version;
  void* context;
  void (*release)(DlVersionedTensor*);
  std::uint64_t flags;
  DlTensor dl_tensor;
};

struct DlExchangeApi {
  DlVersion version;
  const DlExchangeApi* older;
  void* allocate;
  int (*lend)(void* object, DlVersionedTensor** out);
  void* adopt;
  int (*describe)(void* object, DlTensor* out);  ///< May be null.
  void* current_stream;
};

/// Null if the type has none of version 1.
const DlExchangeApi* exchange_api(nb::handle type);

}  // namespace strideguard::python
