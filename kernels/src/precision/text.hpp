#pragma once

#include <string>

#include <strideguard/precision.hpp>

// The lines that the reports of all precision tests share.

namespace strideguard::detail {

/// "Element [1, 2]", or "The result" if it has no axes.
std::string element_name(const Dims& index);

/// The verdict, with how many elements have it.
std::string verdict_line(Explanation verdict, std::int64_t count, std::int64_t elements);

/// Each part of the diagnosis that there is, after a line break.
std::string diagnosis_text(const Diagnosis& diagnosis);

}  // namespace strideguard::detail
