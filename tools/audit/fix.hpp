#pragma once

#include <deque>
#include <optional>
#include <string>

#include "audit.hpp"

namespace strideguard::audit {

/// Writes the chosen tensors of the one dump among `files` that has some, and adds that to its
/// report. Throws, with nothing written, if a file was unreadable or `path` is one that was read.
void write_fix(const std::string& path, std::deque<AuditedFile>& files,
               const std::optional<std::string>& contract);

}  // namespace strideguard::audit
