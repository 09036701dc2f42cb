#pragma once

#include <optional>
#include <string>
#include <vector>

#include <strideguard/report.hpp>

namespace strideguard::audit {

struct AuditedFile {
  Dump dump;
  FileReport report;  ///< It has each of the dump's tensors, in order, until it is printed.
  std::vector<std::size_t> chosen{};  ///< The tensors that were asked for.
};

/// All that can be said without reading values.
AuditedFile describe(FoundDump found);

/// Scans the chosen tensors, and notes NaNs and infinities. Throws FormatError.
void add_values(AuditedFile& file, const ScanProgress& progress);

/// With no contract, each tensor is to be contiguous. None is known to be written, so two that
/// partly overlap are by default only a note.
void hold_to_contiguous(AuditedFile& file, Severity of_overlap = Severity::note);

/// Names the tensor in the finding, and keeps the findings in the order of their rules.
void add_finding(TensorReport& report, Finding finding);

std::size_t count_findings(const TensorReport& tensor, Severity severity);
std::size_t count_findings(const FileReport& file, Severity severity);

/// The dtype's name, or failing that NumPy's.
std::string type_text(const DumpTensor& tensor);
/// With the member of an archive, as the command line takes it.
std::string full_path(const FileReport& file);
/// A bare tensor goes by the name of its file.
std::string argument_name(const FileReport& file, const DumpTensor& tensor);

/// Where the path ends in "PATH[:NAME]": after the longest one that exists, if any does. Both it
/// and the name may have colons, so the file system decides.
std::optional<std::size_t> end_of_existing_path(const std::string& argument);

}  // namespace strideguard::audit
