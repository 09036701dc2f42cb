#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <memory>
#include <mutex>
#include <set>

#include <strideguard/log.hpp>

#include "log_once.hpp"

namespace strideguard {
namespace {

struct LogState {
  std::mutex mutex;
  std::set<detail::LogKey> logged;
  LogHandler handler;
  spdlog::logger standard_error{"strideguard",
                                std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
};

LogState& state() {
  static LogState& state = *new LogState;  // Never destroyed: static destructors may still launch.
  return state;
}

}  // namespace

void set_log_handler(LogHandler handler) {
  const std::scoped_lock lock(state().mutex);
  state().handler = std::move(handler);
  state().logged.clear();
}

void detail::log_once(const LogKey& key, const std::function<std::string()>& message) {
  std::unique_lock lock(state().mutex);
  if (!state().logged.insert(key).second) return;
  const LogHandler handler = state().handler;
  lock.unlock();  // The handler is the application's, and may launch.
  if (handler) {
    handler(message());
  } else {
    state().standard_error.warn("{}", message());
  }
}

}  // namespace strideguard
