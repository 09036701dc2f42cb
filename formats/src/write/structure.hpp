#pragma once

#include <optional>
#include <span>
#include <string>

#include "pickle/walk.hpp"
#include "write/losses.hpp"
#include "write/torch_archive.hpp"

namespace strideguard::detail {

/// A dump's pickle again, with each of its tensors replaced, or None where there is no replacement.
/// Objects become the plain containers that torch.load takes with weights_only=True, under the same
/// names. Nothing if that would lose a tensor.
std::optional<std::string> copy_structure(const PickledForm& form,
                                          std::span<const std::optional<DumpTensor>> replacements,
                                          const TorchArchive& archive, Losses& losses);

}  // namespace strideguard::detail
