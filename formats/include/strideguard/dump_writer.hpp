#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/dump.hpp>

// Each writer replaces its file at once or not at all, and returns a sentence for each kind of
// thing that the file could not take. It throws FormatError if the file cannot be written.

namespace strideguard {

/// Writes the chosen tensors of a dump, each contiguous and with its lazy bits applied. The format
/// follows the path's ending (.npy, .npz, .safetensors, .pt, .pth), or else the dump's own.
std::vector<std::string> write_contiguous(const std::filesystem::path& path, const Dump& dump,
                                          std::span<const std::size_t> chosen);

/// Copies bytes from a device's memory to the host's.
using Fetch = std::function<void(Device device, void* to, const void* from, std::int64_t bytes)>;

struct ViewDumpOptions {
  Fetch fetch{};  ///< Needed for views that are not on the host.
  /// If their memory comes to more than this, the views are written without values.
  std::int64_t max_bytes = INT64_MAX;
  std::map<std::string, std::string> launch{};  ///< What Dump::launch is to have.
};

/// Writes views as torch.save would a dict of them, with their strides, their sharing and their
/// alignment up to 256 bytes. One without a name goes by its position.
std::vector<std::string> write_views(const std::filesystem::path& path, std::span<const View> views,
                                     const ViewDumpOptions& options = {});

}  // namespace strideguard
