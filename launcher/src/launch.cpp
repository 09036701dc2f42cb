#include <cstring>

#include <strideguard/detail/decide.hpp>

#include "fast_path.hpp"
#include "messages.hpp"
#include "staging.hpp"

// fast check -> decide -> execute: stage, run, write back

namespace strideguard::detail {

void Backend::launch(const Function& function, const Call& call, const LaunchConfig& config,
                     Values values) const {
  const Device where = device();
  if (takes_fast_path(call, config, values, where, limits(function, where))) [[likely]] {
    return run(function, where, config, values.by_parameter);
  }
  launch_slow_path(function, call, config, values, where);
}

[[gnu::noinline]] void launch_slow_path(const Function& function, const Call& call,
                                        const LaunchConfig& config, Values values, Device device) {
  Launch launch{function, call, config, device};
  if (const auto decision = decide(launch, values.by_argument)) {
    execute(launch, *decision, values);
  } else if (!config.grid.empty()) {
    function.backend->run(function, device, config, values.by_parameter);
  }
}

bool execute(const Launch& launch, const Decision& decision, Values values) {
  const Backend& backend = *launch.function.backend;
  if (decision.is_refused) throw make_refusal(launch, decision);
  if (launch.config.grid.empty()) return true;
  log_remarks(launch, decision);
  for (const auto& [position, value, bytes] : decision.integers) {
    std::memcpy(values.by_argument[position], &value, bytes);  // Its low bytes come first.
  }
  if (!decision.is_repaired) {
    backend.run(launch.function, launch.device, launch.config, values.by_parameter);
    return true;
  }
  const Staging staging(launch, decision, values);
  if (!backend.accepts_copies()) return false;
  LaunchConfig config = launch.config;
  config.programmatic = false;  // It would let the kernel start before its copies are done.
  backend.run(launch.function, launch.device, config, values.by_parameter);
  staging.write_back();
  return true;
}

std::vector<Finding> check(const Function& function, const Call& call, const LaunchConfig& config) {
  std::vector<Finding> findings =
      launch_errors({function, call, config, function.backend->device()}, nullptr);
  add_notes(call, findings);
  return findings;
}

}  // namespace strideguard::detail
