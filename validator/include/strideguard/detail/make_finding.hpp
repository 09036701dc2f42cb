#pragma once

#include <string>
#include <utility>

#include <strideguard/finding.hpp>

// Findings that have both a message and a fix. GCC 11 would leak the message of a temporary in
// braces if making its fix threw (bug 66139), whereas it does destroy a function's arguments.

namespace strideguard::detail {

inline Finding make_error(Rule rule, std::string message, std::string fix) {
  return {.rule = rule, .message = std::move(message), .fix = std::move(fix)};
}

inline Finding make_note(Rule rule, std::string message, std::string fix) {
  Finding note = make_error(rule, std::move(message), std::move(fix));
  note.severity = Severity::note;
  return note;
}

}  // namespace strideguard::detail
