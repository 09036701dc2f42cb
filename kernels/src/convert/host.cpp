#include <algorithm>

#include "common/default_float_mode.hpp"
#include "common/executors.hpp"
#include "common/walk.hpp"
#include "convert/plan.hpp"

namespace strideguard::detail {

void convert_on_host(const ConvertPlan& plan) {
  const DefaultFloatMode mode;
  const Conversion& conversion = plan.conversion;
  for_each_position(plan.axes, [&](const auto& at) { conversion.store(at, conversion.load(at)); });
}

std::int64_t find_misfit_on_host(const ConvertPlan& plan) {
  const DefaultFloatMode mode;
  const Conversion& conversion = plan.conversion;
  std::int64_t first = no_misfit;
  for_each_position(plan.axes, [&](const auto& at) {
    if (holds_exactly(conversion.destination_type, conversion.load(at))) return;
    first = std::min(first, at[Conversion::from]);
  });
  return first;
}

}  // namespace strideguard::detail
