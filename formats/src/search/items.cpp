#include "search/items.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

constexpr std::string_view pickle_name = "data.pkl";

/// For each folder that torch.save wrote, the member that is its data.pkl.
using TorchFolders = std::map<std::string_view, std::size_t>;

/// Whether a name within such a folder is one that PyTorch writes.
bool is_torch_record(std::string_view name) {
  constexpr auto files = std::to_array<std::string_view>(
      {pickle_name, "constants.pkl", "traced_inputs.pkl", "bytecode.pkl", true_views_record,
       launch_record, "version", "byteorder", ".format_version", ".storage_alignment"});
  constexpr auto folders = std::to_array<std::string_view>(
      {"constants/", "traced_inputs/", "bytecode/", "code/", "extra/", ".data/"});
  return std::ranges::count(files, name) > 0 ||
         (name.starts_with("data/") && name.find('.') == std::string_view::npos) ||
         std::ranges::any_of(folders,
                             [&](std::string_view inner) { return name.starts_with(inner); });
}

/// Anyone's pickle may be called data.pkl, so it must have company that only PyTorch gives it.
bool is_torch_folder(const Container& container, std::string_view folder) {
  constexpr auto companions = std::to_array<std::string_view>(
      {"version", ".data/version", "byteorder", "data/0", "constants.pkl"});
  const auto is_there = [&](std::string_view name) {
    return container.find(concat(folder, name)).has_value();
  };
  const auto is_own = [&](const Container::Member& member) {
    return member.name.starts_with(folder) &&
           is_torch_record(std::string_view(member.name).substr(folder.size()));
  };
  return std::ranges::any_of(companions, is_there) ||
         std::ranges::all_of(container.members(), is_own);
}

TorchFolders find_torch_folders(const Container& container) {
  TorchFolders folders;
  for (std::size_t i = 0; i < container.members().size(); ++i) {
    const std::string_view name = container.members()[i].name;
    const std::string_view folder = name.substr(0, name.rfind('/') + 1);
    if (name.substr(folder.size()) != pickle_name || container.find(name) != i) continue;
    if (is_torch_folder(container, folder)) folders[folder] = i;
  }
  return folders;
}

/// The data.pkl of the folder that a member is a record of.
std::optional<std::size_t> find_owner(const TorchFolders& folders, std::string_view name) {
  for (std::size_t end = 0; end <= std::min(name.size(), limits::name_bytes); ++end) {
    if (end > 0 && name[end - 1] != '/') continue;
    const auto folder = folders.find(name.substr(0, end));
    if (folder != folders.end() && is_torch_record(name.substr(end))) return folder->second;
  }
  return std::nullopt;
}

/// A Hugging Face cache keeps each file in blobs/ under its hash, and links to it from each
/// snapshot. This marks all but the first link to each.
std::vector<bool> find_cached_twice(const Container& container) {
  std::vector<bool> is_repeat(container.members().size());
  for (std::size_t i = 0; i < is_repeat.size(); ++i) {
    const std::filesystem::path link = container.members()[i].link;
    const std::optional<std::size_t> blob = container.find(link.native());
    if (link.parent_path().filename() != "blobs" || !blob) continue;
    is_repeat[i] = is_repeat[*blob];
    is_repeat[*blob] = true;
  }
  return is_repeat;
}

bool is_index(std::string_view name) {
  return name.ends_with(".index.json") || name.ends_with(".metadata");
}

}  // namespace

Items::Items(const Container& container) : passed_over_(find_cached_twice(container)) {
  const std::vector<Container::Member>& members = container.members();
  const TorchFolders folders = find_torch_folders(container);
  for (std::size_t i = 0; i < members.size(); ++i) {
    const std::optional<std::size_t> owner = find_owner(folders, members[i].name);
    if (!members[i].name.ends_with('/') && owner.value_or(i) == i) {
      items_.push_back({i, owner.has_value()});
    }
  }
  if (items_.size() == 1 && items_.front().is_torch_folder) {
    const std::string& name = members[items_.front().index].name;
    only_torch_folder_ = name.substr(0, name.size() - pickle_name.size());
  }
  std::ranges::stable_partition(items_,
                                [&](Item item) { return is_index(members[item.index].name); });
}

std::optional<Items::Item> Items::next() {
  while (next_ < items_.size() && passed_over_[items_[next_].index]) ++next_;
  return next_ < items_.size() ? std::optional(items_[next_++]) : std::nullopt;
}

}  // namespace strideguard::detail
