#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>

namespace strideguard {

using LogHandler = std::function<void(std::string_view message)>;

/// Each repair, and each finding under Policy::warn, is logged once for its kernel, argument and
/// cause: by default to standard error. A new handler hears each of them afresh, on the thread that
/// launches; an empty one restores the default.
void set_log_handler(LogHandler handler);

/// Sends the messages to the application's spdlog::logger, of any version, as warnings.
template <class Logger>
void set_logger(std::shared_ptr<Logger> logger) {
  if (!logger) return set_log_handler({});
  set_log_handler(
      [logger = std::move(logger)](std::string_view message) { logger->warn("{}", message); });
}

}  // namespace strideguard
