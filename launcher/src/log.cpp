#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <memory>
#include <set>

#include <strideguard/detail/process_state.hpp>
#include <strideguard/log.hpp>

#include "decision_cache.hpp"
#include "messages.hpp"

namespace strideguard {
namespace {

struct LogState {
  std::set<detail::LogKey> logged;
  LogHandler handler;
  spdlog::logger standard_error{"strideguard",
                                std::make_shared<spdlog::sinks::stderr_color_sink_st>()};
};

constinit detail::ProcessState<LogState> state;

}  // namespace

void set_log_handler(LogHandler handler) {
  state->handler.swap(handler);
  state->logged.clear();
  detail::forget_decisions();  // A decision is logged only at its first use.
}

void detail::log_once(const LogKey& key, const std::function<std::string()>& message) {
  if (!state->logged.insert(key).second) return;
  const LogHandler handler = state->handler;
  const std::string text = message();
  if (handler) {
    handler(text);
  } else {
    state->standard_error.warn("{}", text);
  }
}

}  // namespace strideguard
