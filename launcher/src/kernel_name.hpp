#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

namespace strideguard::detail {

/// A kernel's symbol as its author would write it: "ops::add<float>".
inline std::string readable_name(const char* symbol) {
  // An extern "C" name such as "f" would be read as the code of a type.
  if (!std::string_view(symbol).starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  if (!demangled) return symbol;

  std::string name = demangled.get();
  constexpr std::string_view noise = "(anonymous namespace)::";
  for (auto at = name.find(noise); at != std::string::npos; at = name.find(noise)) {
    name.erase(at, noise.size());
  }
  if (name.starts_with("void ")) name.erase(0, 5);
  for (int depth = 0; !name.empty() && (depth > 0 || name.back() == ')'); name.pop_back()) {
    depth += (name.back() == ')' ? 1 : 0) - (name.back() == '(' ? 1 : 0);
  }
  return name;
}

}  // namespace strideguard::detail
