#include "search/shard_index.hpp"

#include <algorithm>
#include <filesystem>
#include <unordered_set>

#include "json.hpp"
#include "readers.hpp"

namespace strideguard::detail {

std::string path_inside(const std::string& shard) {
  const std::filesystem::path path =
      std::filesystem::path(shard.substr(0, limits::name_bytes)).lexically_normal();
  if (shard.empty() || shard.size() > limits::name_bytes || shard.find('\0') != std::string::npos ||
      path.is_absolute() || *path.begin() == "..") {
    fail("the shard ", excerpt(shard), " is not a file in the index's folder");
  }
  return path.string();
}

ShardIndex read_shard_index(std::string_view text) {
  const Json root = parse_json(text);
  const Json& map = root.at("weight_map");
  if (!map.is_object() || map.empty()) fail("its \"weight_map\" must map tensors to their files");
  ShardIndex as_written;
  for (const auto& [name, shard] : map.items()) {
    if (!shard.is_string()) fail("its \"weight_map\" gives no file for ", excerpt(name));
    as_written[shard].push_back(name);
  }
  ShardIndex index;
  for (auto& [shard, names] : as_written) {
    std::ranges::move(names, std::back_inserter(index[path_inside(shard)]));
  }
  return index;
}

void require_tensors(const Dump& shard, const std::vector<std::string>& names) {
  std::unordered_set<std::string_view> held;
  for (const DumpTensor& tensor : shard.tensors) held.insert(tensor.name);
  for (const std::string& name : names) {
    if (!held.contains(name)) fail("it lacks ", excerpt(name), ", which its index puts there");
  }
}

}  // namespace strideguard::detail
