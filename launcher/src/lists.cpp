#include <map>
#include <mutex>

#include <strideguard/detail/list_frame.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard::detail {

void agree_on_length(std::optional<std::size_t>& so_far, std::size_t length) {
  if (so_far.value_or(length) != length) {
    throw InvalidArgument(
        concat("the lists of one launch must have one length, not ", *so_far, " and ", length));
  }
  so_far = length;
}

struct ListContracts::Cache {
  std::mutex mutex;
  std::map<std::size_t, std::shared_ptr<const Contract>> by_length;
};

ListContracts::ListContracts() : cache_(std::make_shared<Cache>()) {}

std::shared_ptr<const Contract> ListContracts::of_length(const Contract& contract,
                                                         std::size_t length) const {
  constexpr std::size_t max_kept = 16;
  const std::scoped_lock lock(cache_->mutex);
  auto& kept = cache_->by_length;
  if (const auto found = kept.find(length); found != kept.end()) return found->second;
  if (kept.size() == max_kept) kept.clear();
  return kept.emplace(length, std::make_shared<const Contract>(contract.with_lists_of(length)))
      .first->second;
}

}  // namespace strideguard::detail
