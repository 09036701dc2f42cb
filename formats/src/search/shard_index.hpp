#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/dump.hpp>

// The index of a checkpoint that is split over several files, as model.safetensors.index.json is.

namespace strideguard::detail {

/// For each shard, by its path from the index's folder: the tensors that it should hold.
using ShardIndex = std::map<std::string, std::vector<std::string>>;

/// A shard's path in its normal form. It fails unless that stays inside the index's folder, since a
/// stranger's index must not point at other files of this machine.
std::string path_inside(const std::string& shard);

/// From UTF-8. Throws FormatError.
ShardIndex read_shard_index(std::string_view text);

/// Fails unless the shard has each of those tensors.
void require_tensors(const Dump& shard, const std::vector<std::string>& names);

}  // namespace strideguard::detail
