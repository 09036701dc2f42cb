#pragma once

#include <dlpack/dlpack.h>

#include "binding.hpp"

namespace strideguard::python {

/// Null if the type has none of version 1.
const DLPackExchangeAPI* exchange_api(nb::handle type);

}  // namespace strideguard::python
