#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

/// x += y
void add_rows_in_place(const at::Tensor& x, const at::Tensor& y, std::optional<bool> repair);
