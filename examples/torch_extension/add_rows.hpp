#pragma once

#include <ATen/core/Tensor.h>

/// x += y, by a kernel that walks rows of unit stride. Without `repair`, others are refused.
void add_rows_in_place(const at::Tensor& x, const at::Tensor& y, bool repair);
