#include <algorithm>

#include <strideguard/detail/decide.hpp>
#include <strideguard/detail/interpreter.hpp>
#include <strideguard/detail/text.hpp>

#include "fast_path.hpp"
#include "inference.hpp"
#include "messages.hpp"
#include "staging.hpp"

// fast check -> decide -> execute: stage, run, write back

namespace strideguard::detail {

void Backend::launch(const Function& function, const Call& call, const LaunchConfig& config,
                     Values values) const {
  const Device where = device();
  if (has_inference() && strideguard_judge_launch(function, call, config, values, where, nullptr))
    return;
  if (takes_fast_path(call, config, values, where, limits(function, where))) [[likely]] {
    return run(function, where, config, values.by_parameter);
  }
  launch_slow_path(function, call, config, values, where);
}

void Backend::complete(LaunchConfig& config) const {
  const Interpreter* python = interpreter();
  if (python == nullptr) return;
  int policy = -1;
  std::int64_t limit = -1;
  python->settings(&policy, &limit);
  if (!config.policy && policy >= 0) config.policy = static_cast<Policy>(policy);
  if (!config.max_copy_bytes && limit >= 0) config.max_copy_bytes = limit;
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

void announce(const Launch& launch, const Decision& decision) {
  if (decision.is_refused) throw make_refusal(launch, decision);
  if (!launch.config.grid.empty()) log_remarks(launch, decision);
}

bool execute(const Launch& launch, const Decision& decision, Values values) {
  const Backend& backend = *launch.function.backend;
  announce(launch, decision);
  if (launch.config.grid.empty()) return true;
  store_integers(decision.integers, values);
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

std::vector<Finding> check(const Function& function, const Call& call, const LaunchConfig& config,
                           Values values) {
  const Device device = function.backend->device();
  std::vector<Finding> findings;
  if (has_inference() &&
      strideguard_judge_launch(function, call, config, values, device, &findings))
    return findings;
  findings = launch_errors({function, call, config, device}, nullptr);
  add_notes(call, findings);
  return findings;
}

void note_unchecked(const Function& function, const Call& call, const LaunchConfig& config) {
  // Inference says itself what it cannot see. The first test only spares the usual launch the rest.
  if (has_inference() && function.backend == &cuda_backend()) return;
  const auto opaque = std::ranges::find(call.arguments, Argument::Kind::opaque, &Argument::kind);
  if (opaque == call.arguments.end() ||
      (has_inference() && function.backend->code_serial(function, function.backend->device()) != 0))
    return;
  const std::size_t position = opaque - call.arguments.begin();
  log_once({function.address, {}, "not checked", position, Rule::layout, {}}, [&] {
    return printable(concat(headline(function, config, "launch not fully checked"), ". Its ",
                            call.name(position),
                            " is a struct or a bare pointer, so no tensor in it is checked. Launch "
                            "it through sg::packed()."));
  });
}

}  // namespace strideguard::detail
