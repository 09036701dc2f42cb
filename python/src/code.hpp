#pragma once

#include <strideguard/detail/inferred.hpp>

#include "binding.hpp"

namespace strideguard::python {

/// The code of a kernel that Python compiled.
class KernelCode final : public detail::InferredCode {
 public:
  using InferredCode::InferredCode;

  nb::object compile_general;  ///< A function that gives general(), or None.

 private:
  const InferredCode* general() const override;

  mutable nb::object general_;
};

/// For each pointer: its name, verdict and finding, and whether it is gathered and waived.
nb::list to_python(const detail::Verdicts& verdicts);

}  // namespace strideguard::python
