#pragma once

#include <functional>
#include <string_view>

namespace strideguard {

using LogHandler = std::function<void(std::string_view message)>;

/// Each repair, and each finding under Policy::warn, is logged once for its kernel, argument and
/// cause: by default to standard error. A new handler hears each of them afresh, on the thread that
/// launches; an empty one restores the default.
void set_log_handler(LogHandler handler);

}  // namespace strideguard
