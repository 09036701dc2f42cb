#pragma once

#include <string>

#include <strideguard/report.hpp>

namespace strideguard::audit {

struct AuditedFile {
  Dump dump;
  FileReport report;
};

/// Reads a file, and notes its tensors' values. A file that cannot be read gives a report with an
/// error, so that it does not stop the others.
AuditedFile read_file(const std::string& path);

/// With no contract: each tensor is to be contiguous, and no two may partly overlap.
void hold_to_contiguous(AuditedFile& file);

/// Names the tensor in the finding, and keeps the findings in the order of their rules.
void add_finding(TensorReport& report, Finding finding);

std::size_t count_findings(const FileReport& file, Severity severity);

/// The dtype's name, or failing that NumPy's.
std::string type_text(const DumpTensor& tensor);

/// A file's table and findings, for a terminal.
std::string to_text(const FileReport& file);

}  // namespace strideguard::audit
