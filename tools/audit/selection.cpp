#include "selection.hpp"

#include <fnmatch.h>

#include <algorithm>

#include <strideguard/detail/text.hpp>

namespace strideguard::audit {
namespace {

constexpr std::string_view explain_option = "--explain";

template <class Predicate>
std::vector<std::size_t> find_named(const AuditedFile& file, const Predicate& fits) {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < file.dump.tensors.size(); ++i) {
    const DumpTensor& tensor = file.dump.tensors[i];
    if (fits(tensor.name) || (tensor.name.empty() && fits(argument_name(file.report, tensor))) ||
        (!tensor.module_name.empty() && fits(tensor.module_name))) {
      found.push_back(i);
    }
  }
  return found;
}

}  // namespace

Selection::Selection(const std::vector<std::string>& names,
                     const std::optional<std::string>& explained) {
  for (const std::string& name : names) patterns_.push_back({"--name", name});
  if (explained) patterns_.push_back({explain_option, *explained});
}

// A tensor's own name may look like a pattern, as "x[0]" does, so it is tried first.
std::vector<std::size_t> Selection::find(Pattern& pattern, const AuditedFile& file) {
  std::vector<std::size_t> found =
      find_named(file, [&](const std::string& name) { return name == pattern.text; });
  if (found.empty()) {
    found = find_named(file, [&](const std::string& name) {
      return fnmatch(pattern.text.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
    });
  }
  pattern.has_matched |= !found.empty();
  constexpr std::size_t max_near = 10'000;
  for (const DumpTensor& tensor : file.dump.tensors) {
    if (pattern.has_matched || pattern.near.size() == max_near) break;
    pattern.near.push_back(argument_name(file.report, tensor));
  }
  return found;
}

std::vector<std::size_t> Selection::choose(AuditedFile& file) {
  std::vector<bool> is_chosen(file.dump.tensors.size(), patterns_.empty());
  std::vector<std::size_t> explained;
  for (Pattern& pattern : patterns_) {
    const std::vector<std::size_t> found = find(pattern, file);
    for (const std::size_t i : found) is_chosen[i] = true;
    if (pattern.option == explain_option) explained = found;
  }
  for (std::size_t i = 0; i < is_chosen.size(); ++i) {
    if (is_chosen[i]) file.chosen.push_back(i);
  }
  return explained;
}

std::vector<std::string> Selection::complaints() const {
  std::vector<std::string> messages;
  for (const Pattern& pattern : patterns_) {
    if (pattern.has_matched) continue;
    const auto contains_it = [&](const std::string& name) {
      return name.find(pattern.text) != std::string::npos;
    };
    const std::string around = detail::concat("*", pattern.text, "*");
    std::vector<std::string_view> near(pattern.near.begin(), pattern.near.end());
    if (std::ranges::count_if(pattern.near, contains_it) > 1) near = {around};
    messages.push_back(detail::concat(pattern.option, " ", detail::excerpt(pattern.text),
                                      ": no tensor has that name",
                                      detail::did_you_mean(pattern.text, near)));
  }
  return messages;
}

}  // namespace strideguard::audit
