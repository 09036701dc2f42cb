#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include <strideguard/finding.hpp>

namespace strideguard::detail {

/// Kernel address and name, event (a literal), argument, rule and cause. Shapes are left out, so
/// that there is a bounded number of keys.
using LogKey = std::tuple<const void*, std::string, std::string_view, std::optional<std::size_t>,
                          Rule, std::optional<LayoutCause>>;

/// Logs message() the first time that it is given this key.
void log_once(const LogKey& key, const std::function<std::string()>& message);

}  // namespace strideguard::detail
