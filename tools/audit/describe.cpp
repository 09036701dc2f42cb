#include <algorithm>
#include <cstdlib>
#include <deque>
#include <set>

#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>

#include "audit.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

/// The elements of memory that a view reaches. Nothing if its axes interleave irregularly.
std::optional<std::int64_t> count_distinct(const View& view) {
  if (view.empty()) return 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] == 1 || view.strides()[axis] == 0) continue;
    axes.emplace_back(std::abs(view.strides()[axis]), view.shape()[axis]);
  }
  std::ranges::sort(axes);

  const std::int64_t step = axes.empty() ? 1 : axes.front().first;
  std::int64_t count = 1;
  std::int64_t span = 0;
  for (const auto& [stride, size] : axes) {
    const bool has_no_gaps = (count - 1) * step == span;
    const bool is_clear = stride > span;
    if (!is_clear && (!has_no_gaps || stride % step != 0)) return std::nullopt;
    span += (size - 1) * stride;
    count = is_clear ? count * size : span / step + 1;  // Else it slides, as unfold() does.
  }
  return count;
}

std::optional<std::int64_t> used_bytes(const DumpTensor& tensor, const View& view,
                                       std::optional<std::int64_t> storage_bytes) {
  if (!tensor.dtype) return tensor.kind == DumpTensor::Kind::numpy ? storage_bytes : std::nullopt;
  const bool has_whole_bytes =
      !tensor.quantization || info(*tensor.dtype).kind != DtypeKind::packed;
  if (!tensor.storage || !view.is_in_bounds() || !has_whole_bytes) return std::nullopt;
  const std::optional<std::int64_t> count = count_distinct(view);
  return count ? std::optional(*count * view.element_size()) : std::nullopt;
}

TensorReport describe_tensor(const Dump& dump, const DumpTensor& tensor) {
  TensorReport report{.tensor = tensor};
  if (tensor.storage) report.storage_bytes = dump.storages[*tensor.storage].bytes;
  if (tensor.strides) {
    const View view = paper_view(dump, tensor);
    const auto fault = detail::find_layout_fault(view, Layout{});
    report.contiguous = !fault;
    if (fault) report.cause = fault->cause;
    report.used_bytes = used_bytes(tensor, view, report.storage_bytes);
  }
  for (const DumpTensor& part : tensor.parts) report.parts.push_back(describe_tensor(dump, part));
  return report;
}

/// Only a few are named, or a storage with many views would make a report of their square.
void name_sharers(std::span<TensorReport* const> users) {
  constexpr std::size_t max_names = 8;
  constexpr std::size_t enough_bytes = 256;
  for (TensorReport* user : users) {
    user->sharers = users.size() - 1;
    std::size_t bytes = 0;
    for (const TensorReport* other : users) {
      if (user->shares_with.size() == max_names || bytes > enough_bytes) break;
      if (other != user) bytes += user->shares_with.emplace_back(other->tensor.name).size();
    }
  }
}

std::optional<std::string> lost_strides(const Dump& dump) {
  constexpr std::string_view only_two_orders =
      " keeps only C or Fortran order: any other view was made dense when it was saved";
  constexpr std::string_view so =
      ", so a clean report proves nothing about the original's strides.";
  if (dump.format == Dump::Format::npy || dump.format == Dump::Format::npz) {
    return concat("A .", dump.format, " file", only_two_orders, so);
  }
  if (dump.format == Dump::Format::safetensors) {
    return concat("A safetensors file keeps no strides or sharing", so);
  }
  if (std::ranges::count(dump.tensors, DumpTensor::Kind::numpy, &DumpTensor::kind) == 0) {
    return std::nullopt;
  }
  return concat("A NumPy array was made dense when it was pickled", so);
}

/// Other numbers that a tensor's bytes stand for.
std::optional<DumpTensor> other_reading(const DumpTensor& tensor) {
  if (tensor.quantization) return stored_integers(tensor);
  if (tensor.descr != "|V2") return std::nullopt;
  DumpTensor as_bfloat16 = tensor;
  as_bfloat16.dtype = Dtype::bfloat16;
  return as_bfloat16;
}

void note_specials(TensorReport& report, std::string_view subject,
                   const std::optional<Statistics>& values) {
  if (!values || values->nan + values->inf == 0) return;
  add_finding(report, {.rule = Rule::values,
                       .severity = Severity::note,
                       .message = concat(subject, " has ", values->nan, " NaN and ", values->inf,
                                         " infinite values."),
                       .fix = "if they are not meant, look at what produced the tensor"});
}

}  // namespace

AuditedFile describe(FoundDump found) {
  AuditedFile file{{}, {.path = found.path, .member = found.member, .skipped = found.skipped}};
  FileReport& report = file.report;
  if (!found.dump) {
    report.error = found.problem;
    return file;
  }
  const Dump& dump = file.dump = std::move(*found.dump);
  report.format = dump.format;
  report.torchscript = dump.torchscript;
  report.shards = dump.shards;
  report.metadata = dump.metadata;
  if (const std::optional<std::string> note = lost_strides(dump)) report.notes.push_back(*note);
  if (dump.skipped_data) {
    report.notes.emplace_back(
        "It was saved under torch.serialization.skip_data, and has no values.");
  }
  if (dump.has_more_paths) {
    report.notes.emplace_back(
        "Its objects refer to one another along too many paths to list, so each tensor is listed "
        "only under its shortest path.");
  }
  std::set<std::string> locations;
  for (const DumpStorage& storage : dump.storages) {
    if (!storage.location.empty()) locations.insert(storage.location);
  }
  report.locations.assign(locations.begin(), locations.end());

  std::vector<std::vector<TensorReport*>> users(dump.storages.size());
  report.tensors.reserve(dump.tensors.size());
  for (const DumpTensor& tensor : dump.tensors) {
    TensorReport& described = report.tensors.emplace_back(describe_tensor(dump, tensor));
    if (tensor.storage) users[*tensor.storage].push_back(&described);
  }
  std::ranges::for_each(users, name_sharers);
  return file;
}

void add_values(AuditedFile& file, const ScanProgress& progress) {
  std::deque<DumpTensor> other_readings;
  std::vector<const DumpTensor*> views;
  std::vector<std::optional<Statistics>*> results;
  const auto want = [&](const DumpTensor& view, std::optional<Statistics>& result) {
    views.push_back(&view);
    results.push_back(&result);
  };
  for (const std::size_t i : file.chosen) {
    TensorReport& report = file.report.tensors[i];
    want(report.tensor, report.statistics);
    for (TensorReport& part : report.parts) want(part.tensor, part.statistics);
    if (std::optional<DumpTensor> other = other_reading(report.tensor)) {
      want(other_readings.emplace_back(std::move(*other)), report.other_statistics);
    }
  }
  const std::vector<std::optional<Statistics>> scanned = scan_tensors(file.dump, views, progress);
  for (std::size_t i = 0; i < scanned.size(); ++i) *results[i] = scanned[i];

  for (const std::size_t i : file.chosen) {
    TensorReport& report = file.report.tensors[i];
    note_specials(report, "it", report.statistics);
    note_specials(report, "taken as bfloat16, it", report.other_statistics);
    for (const TensorReport& part : report.parts) {
      note_specials(report, concat("its tensor of ", part.tensor.name), part.statistics);
    }
  }
}

}  // namespace strideguard::audit
