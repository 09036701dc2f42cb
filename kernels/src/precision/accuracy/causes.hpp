#pragma once

#include <span>
#include <string>

#include "precision/accuracy/expected_error.hpp"

namespace strideguard::detail {

/// The likely cause of a result that is not accurate. It is empty if none shows.
std::string accuracy_cause(const Accuracy& accuracy, const ResultTable& table,
                           const ExpectedError& expected, const Dims& shape,
                           std::span<const std::uint8_t> failed);

}  // namespace strideguard::detail
