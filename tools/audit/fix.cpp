#include "fix.hpp"

#include <algorithm>
#include <filesystem>

#include <strideguard/dump_writer.hpp>

namespace strideguard::audit {
namespace {

namespace fs = std::filesystem;

/// By any name or link. An input that is a folder, as an unzipped torch.save archive is, counts
/// with all that is in it.
bool would_replace(const fs::path& output, const fs::path& input) {
  std::error_code error;
  for (fs::path path = fs::canonical(output, error); path.has_relative_path();
       path = path.parent_path()) {
    if (fs::equivalent(path, input == "-" ? "/dev/stdin" : input, error)) return true;
  }
  return false;
}

}  // namespace

void write_fix(const std::string& path, std::deque<AuditedFile>& files,
               const std::optional<std::string>& contract) {
  std::vector<fs::path> inputs;
  if (contract) inputs.emplace_back(*contract);
  for (const AuditedFile& file : files) {
    const FileReport& report = file.report;
    if (report.error && !report.skipped) throw FormatError("not all of the input could be read");
    inputs.emplace_back(report.path);
    for (const std::string& shard : report.shards) {
      inputs.push_back(fs::path(report.path).parent_path() / shard);
    }
  }
  if (std::ranges::any_of(inputs,
                          [&](const fs::path& input) { return would_replace(path, input); })) {
    throw InvalidArgument("it is the input; choose another name");
  }
  const auto found =
      std::ranges::find_if(files, [](const auto& file) { return !file.chosen.empty(); });
  if (found == files.end()) throw FormatError("there is no tensor to write");
  AuditedFile& file = *found;
  file.report.fix = {path, write_contiguous(path, file.dump, file.chosen)};
  if (const std::size_t others = file.dump.tensors.size() - file.chosen.size(); others > 0) {
    file.report.fix->losses.push_back(
        "Left out, as they were not chosen: " + std::to_string(others) + " of the tensors.");
  }
}

}  // namespace strideguard::audit
