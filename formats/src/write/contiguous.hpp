#pragma once

#include <filesystem>
#include <span>

#include <strideguard/dump.hpp>

#include "write/losses.hpp"
#include "write/output.hpp"

// What the writers of write_contiguous() share.

namespace strideguard::detail {

struct ContiguousCopy {
  /// A tensor's elements in the order of its indices. It must be one that has_values().
  Payload values(const DumpTensor& tensor) const;

  /// If it does not have values, the losses say why.
  bool require_values(const DumpTensor& tensor, std::string_view name);
  /// The same, for a format that has only dense tensors.
  bool require_dense(const DumpTensor& tensor);

  /// Whether the tensors came with other things around them.
  bool was_pickled() const;
  /// For a format with nothing but names and values.
  void note_flattening(bool keeps_metadata);
  [[noreturn]] void fail_as_empty() const;

  const std::filesystem::path& path;
  const Dump& dump;
  std::span<const std::size_t> chosen;
  Losses losses{};
};

/// A module's tensors go by the names that load_state_dict() takes.
inline const std::string& flat_name(const DumpTensor& tensor) {
  return tensor.module_name.empty() ? tensor.name : tensor.module_name;
}

void write_as_torch(ContiguousCopy& copy);
void write_as_npy(ContiguousCopy& copy);
void write_as_npz(ContiguousCopy& copy);
void write_as_safetensors(ContiguousCopy& copy);

}  // namespace strideguard::detail
