#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/validate.hpp>

#include "fast_tests.hpp"
#include "rules.hpp"

namespace strideguard {
namespace detail {
namespace {

[[gnu::cold, gnu::noinline]] void put_in_order(Findings& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.argument.value_or(SIZE_MAX), finding.rule);
  });
}

}  // namespace

// This runs on every launch, between two trips through the driver that leave the processor's caches
// cold. So it reads only the fast check, and calls nothing.
[[gnu::flatten]] bool passes_fast_check(const Call& call, Device device, void* const* values) {
  const FastCheck& fast_check = *call.fast_check;
  const Argument* arguments = call.arguments.data();
  if (unlikely(!fast_check.covers_dtypes) || unlikely(!fast_check.covers_shapes) ||
      unlikely(!fast_check.covers_aliasing)) {
    return false;
  }
  for (const FastCheck::Tensor& test : fast_check.tensors) {
    const View* view = arguments[test.position].view;
    if (unlikely(view == nullptr || !passes(test, *view, device))) return false;
  }
  if (unlikely(!dtypes_are_tied(fast_check, arguments) || !sizes_are_tied(fast_check, arguments))) {
    return false;
  }
  for (const FastCheck::Disjoint& pair : fast_check.disjoint) {
    if (unlikely(!passes(pair, *arguments[pair.a].view, *arguments[pair.b].view))) return false;
  }
  for (const FastCheck::Scalar& test : fast_check.scalars) {
    if (unlikely(!passes(test, arguments[test.position]))) return false;
  }
  const FastCheck::Derived* const end = std::to_address(fast_check.derived.end());
  for (const FastCheck::Derived* test = fast_check.derived.data(); test != end; ++test) {
    std::int64_t value = 0;
    if (unlikely(!passes(test, arguments, value))) return false;
    store_integer(values[test->position], value, test->bytes);
  }
  return true;
}

// Each rule runs only if its own part of the fast check fails.
std::vector<Finding> find_errors(const Call& call, Device device, void* const* values) {
  Findings findings;
  const FastCheck& fast_check = *call.fast_check;
  const Argument* arguments = call.arguments.data();

  bool comparable = true;
  for (const FastCheck::Tensor& test : fast_check.tensors) {
    const View* view = arguments[test.position].view;
    if (!unlikely(view == nullptr || !passes(test, *view, device))) continue;
    comparable = comparable && view != nullptr && has_dtype_and_rank(test, *view);
    check_tensor(call, test.position, device, findings);
  }
  if (unlikely(!comparable || !dtypes_are_tied(fast_check, arguments)))
    check_dtypes(call, findings);
  if (unlikely(!comparable || !sizes_are_tied(fast_check, arguments))) check_shapes(call, findings);

  if (unlikely(!fast_check.covers_aliasing)) check_aliasing(call, findings);
  for (const FastCheck::Disjoint& pair : fast_check.disjoint) {
    const View* a = arguments[pair.a].view;
    const View* b = arguments[pair.b].view;
    if (a != nullptr && b != nullptr && unlikely(!passes(pair, *a, *b))) {
      check_pair(call, pair.a, pair.b, findings);
    }
  }

  for (const FastCheck::Scalar& test : fast_check.scalars) {
    if (unlikely(!passes(test, arguments[test.position])))
      check_scalar(call, test.position, findings);
  }
  const FastCheck::Derived* const end = std::to_address(fast_check.derived.end());
  for (const FastCheck::Derived* test = fast_check.derived.data(); test != end; ++test) {
    void* const destination = values != nullptr ? values[test->position] : nullptr;
    std::int64_t value = 0;
    if (unlikely(!passes(test, arguments, value))) {
      check_derived(call, test->position, findings, destination);
    } else if (destination != nullptr) {
      store_integer(destination, value, test->bytes);
    }
  }

  if (!findings.empty()) put_in_order(findings);
  return findings;
}

void add_notes(const Call& call, std::vector<Finding>& findings) {
  note_overlaps(call, findings);
  put_in_order(findings);
}

}  // namespace detail

std::vector<Finding> validate(const Contract& contract, std::span<const Argument> arguments,
                              Device device) {
  const auto misused = [&](const auto&... words) {
    return InvalidArgument(detail::concat(detail::printable(contract.kernel()), words...));
  };
  if (contract.has_lists()) throw misused(" takes lists: give their length to with_lists_of()");
  if (arguments.size() != contract.parameters().size()) {
    throw misused(" takes ", contract.parameters().size(), " arguments, not ", arguments.size());
  }
  const detail::Call call(contract, arguments);
  std::vector<Finding> findings = detail::find_errors(call, device);
  detail::add_notes(call, findings);
  return findings;
}

}  // namespace strideguard
