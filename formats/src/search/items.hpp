#pragma once

#include <optional>
#include <string>
#include <vector>

#include "input/container.hpp"

namespace strideguard::detail {

/// What in a folder or an archive may be a dump. The records that torch.save writes count as one.
class Items {
 public:
  struct Item {
    std::size_t index;  ///< Of a member: for a torch.save folder, its data.pkl.
    bool is_torch_folder;
  };

  explicit Items(const Container& container);

  /// If the container holds nothing else: that folder, which is empty or ends with a slash.
  const std::optional<std::string>& only_torch_folder() const { return only_torch_folder_; }

  /// Indexes come first, so that their shards can be passed over.
  std::optional<Item> next();
  void pass_over(std::size_t index) { passed_over_[index] = true; }

 private:
  std::vector<Item> items_;
  std::size_t next_ = 0;
  std::vector<bool> passed_over_;
  std::optional<std::string> only_torch_folder_;
};

}  // namespace strideguard::detail
