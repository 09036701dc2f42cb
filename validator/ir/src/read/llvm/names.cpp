#include "read/llvm/names.hpp"

#include <llvm/Demangle/Demangle.h>

#include <algorithm>
#include <memory>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/summary.hpp>

namespace strideguard::ir {
namespace {

using Demangler = llvm::ItaniumPartialDemangler;

/// One part of a function's declaration, or nothing for a symbol that is not mangled.
std::optional<std::string> demangled(std::string_view symbol,
                                     char* (Demangler::*part)(char*, std::size_t*) const) {
  constexpr std::size_t longest = 16384;  // The demangler is recursive.
  const std::string text(symbol);
  Demangler demangler;
  if (text.size() > longest || demangler.partialDemangle(text.c_str()) || !demangler.isFunction())
    return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> result((demangler.*part)(nullptr, nullptr),
                                                      std::free);
  return result != nullptr ? std::optional<std::string>(result.get()) : std::nullopt;
}

bool is_called(std::string_view symbol, std::string_view name) {
  const std::string full = source_name(symbol);
  const std::string bare = full.substr(0, full.find('<'));
  const std::string ending = detail::concat("::", name);
  return full == name || bare == name || bare.ends_with(ending) || full.ends_with(ending);
}

}  // namespace

std::string source_name(std::string_view symbol) {
  return demangled(symbol, &Demangler::getFunctionName).value_or(std::string(symbol));
}

std::vector<bool> pointers_in_signature(std::string_view symbol) {
  std::vector<bool> is_pointer;
  bool has_star = false;
  int depth = 0;
  for (const char c : demangled(symbol, &Demangler::getFunctionParameters).value_or("")) {
    if (c == '(' || c == '<') ++depth;
    has_star |= c == '*' && depth == 1;
    if ((c == ',' || c == ')') && depth == 1) is_pointer.push_back(std::exchange(has_star, false));
    if (c == ')' || c == '>') --depth;
  }
  return is_pointer;
}

std::size_t choose_kernel(std::span<const std::string> symbols, std::string_view name) {
  if (symbols.empty()) throw InvalidArgument("it defines no kernel for NVIDIA GPUs");
  if (const auto exact = std::ranges::find(symbols, name); exact != symbols.end())
    return exact - symbols.begin();
  std::vector<std::size_t> chosen;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    if (name.empty() || is_called(symbols[i], name)) chosen.push_back(i);
  }
  if (chosen.size() == 1) return chosen[0];

  constexpr std::size_t max_listed = 20;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(chosen.empty() ? symbols.size() : chosen.size(), max_listed);
       ++i) {
    const std::string& symbol = symbols[chosen.empty() ? i : chosen[i]];
    const std::string own = source_name(symbol);
    const auto is_namesake = [&](std::size_t other) { return source_name(symbols[other]) == own; };
    names.push_back(std::ranges::count_if(chosen, is_namesake) > 1 ? symbol : own);
  }
  throw InvalidArgument(
      detail::concat(chosen.empty() ? detail::concat("it has no kernel ", detail::excerpt(name))
                                    : "it has several kernels",
                     "; name ", detail::printable(detail::list_text(names, " or "))));
}

}  // namespace strideguard::ir
