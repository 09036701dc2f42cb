#pragma once

#include "site.hpp"

namespace strideguard::python {

/// The strided tensors of the caller's of which the launch gets copies. Python is asked only if
/// the source of the launching function, or of its caller, shows a copy that the kernel may write.
std::vector<detail::Original> find_originals(const KnownOrigins& known,
                                             const detail::InferredCode& code, const Site& site,
                                             const Form& form, const nb::tuple& args,
                                             const nb::dict& kwargs);

}  // namespace strideguard::python
