#include <strideguard/detail/key.hpp>
#include <strideguard/detail/list_frame.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard::detail {

void agree_on_length(std::optional<std::size_t>& so_far, std::size_t length) {
  if (so_far.value_or(length) != length) {
    throw InvalidArgument(
        concat("the lists of one launch must have one length, not ", *so_far, " and ", length));
  }
  so_far = length;
}

std::shared_ptr<const Contract> contract_of_length(const Contract& contract, std::size_t length) {
  static constinit ProcessState<Cache<const Contract, 256>> contracts;
  Key key;
  key.add(contract.fast_check().serial, length);
  if (auto known = contracts->find(key.bytes())) return known;
  auto made = std::make_shared<const Contract>(contract.with_lists_of(length));
  return contracts->keep(key.bytes(), std::move(made));
}

}  // namespace strideguard::detail
