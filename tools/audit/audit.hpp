#pragma once

#include <string>

#include <strideguard/report.hpp>

namespace strideguard::audit {

/// Reads a file and holds each of its tensors to `contiguous`. A file that cannot be read gives a
/// report with an error, so that it does not stop the others.
FileReport audit_file(const std::string& path);

std::size_t count_findings(const FileReport& file, Severity severity);

/// The dtype's name, or failing that NumPy's.
std::string type_text(const DumpTensor& tensor);

/// A file's table and findings, for a terminal.
std::string to_text(const FileReport& file);

}  // namespace strideguard::audit
