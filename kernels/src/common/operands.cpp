#include "common/operands.hpp"

#include <algorithm>

#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard::detail {

Device choose_device(const Call& call) {
  bool any_on_host = false;
  bool any_managed = false;
  for (const Argument& argument : call.arguments) {
    if (argument.view == nullptr || argument.view->empty()) continue;
    if (argument.view->device().kind == Device::Kind::cuda) return current_gpu();
    any_on_host = any_on_host || argument.view->device() == Device::host();
    any_managed = any_managed || argument.view->device() == Device::managed();
  }
  return any_managed && !any_on_host ? current_gpu() : Device::host();
}

void wait_for_managed(const Call& call, Device device, Stream stream) {
  const auto is_managed = [](const Argument& argument) {
    return argument.view != nullptr && argument.view->device() == Device::managed();
  };
  if (device == Device::host() && std::ranges::any_of(call.arguments, is_managed) && has_gpu()) {
    synchronize(stream);
  }
}

Dims without_ones(const Dims& shape) {
  Dims kept;
  for (const std::int64_t size : shape) {
    if (size != 1) kept.push_back(size);
  }
  return kept;
}

Finding wrong_shape(const Call& call, std::size_t position, const Dims& needed) {
  return call.about(position,
                    make_error(Rule::shape, concat("its shape must be ", shape_text(needed), "."),
                               "pass a tensor of that shape"));
}

void refuse_if_any(std::string_view operation, std::vector<Finding> findings) {
  if (findings.empty()) return;
  std::ranges::stable_sort(findings, {}, &Finding::argument);
  throw Refusal(concat(operation, ": refused"), std::move(findings));
}

}  // namespace strideguard::detail
