#pragma once

#include <map>

#include <strideguard/ir/judge.hpp>

// The integers in a launch's tensors, for a replay. A tensor is fetched when it is first needed.
// One that the kernel may write has no known contents, since they may change as it runs.

namespace strideguard::ir {

class Contents {
 public:
  struct Extremes {
    std::int64_t low;
    std::int64_t high;
  };

  Contents(const Summary& summary, const Launch& launch) : summary_(summary), launch_(launch) {}

  /// The least and the greatest integer of `bytes` bytes that starts from `first` to `last` bytes
  /// past a pointer. Places outside the view's range are left out. Nothing if none is left.
  std::optional<Extremes> extremes(std::size_t pointer, int bytes, std::int64_t first,
                                   std::int64_t last);
  bool has_asked() const { return !tensors_.empty(); }

 private:
  struct Tensor {
    std::vector<std::byte> bytes;
    std::map<int, std::vector<Extremes>> blocks{};  ///< Of runs of integers, by their width.
  };

  Tensor& tensor(std::size_t pointer);

  const Summary& summary_;
  const Launch& launch_;
  std::map<std::size_t, Tensor> tensors_;
};

}  // namespace strideguard::ir
