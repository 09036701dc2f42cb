#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include <strideguard/finding.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard {

/// A launch whose Refusal is about to be thrown.
struct RefusedLaunch {
  std::string_view kernel;
  /// Each is named as its parameter is, or else keeps its own name, or else has its position.
  std::span<const View> tensors;
  std::span<const Finding> findings;
  Device device;
  Stream stream;
  bool is_captured;  ///< The stream is being captured into a graph, and must not be waited for.
  /// What `stride-audit` needs to judge it again, by the names of its options: "grid", "block" and
  /// "args", and for a GPU's kernel, its "symbol" and the "file" that it is in.
  std::map<std::string, std::string> options{};
};

/// What it returns, if anything, is added to the first line of the refusal.
using RefusalHandler = std::function<std::string(const RefusedLaunch&)>;

/// It is called on the thread that launches, and an empty one removes it. If it throws, the Refusal
/// says so, and is still what the caller gets.
void set_refusal_handler(RefusalHandler handler);

}  // namespace strideguard
