#include <cstdio>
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
    std::fprintf(stderr, "[strideguard] [warning] %s\n", text.c_str());
  }
}

}  // namespace strideguard
