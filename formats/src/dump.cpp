#include <algorithm>
#include <array>
#include <iterator>

#include <strideguard/dump.hpp>

#include "readers.hpp"

namespace strideguard {
namespace {

void shift_storages(DumpTensor& tensor, std::size_t by) {
  if (tensor.storage) *tensor.storage += by;
  for (DumpTensor& part : tensor.parts) shift_storages(part, by);
}

/// The shape of these counts values, and not the bytes that hold them.
std::int64_t values_per_element(Dtype dtype) {
  if (dtype == Dtype::quint4x2) return 2;
  return dtype == Dtype::quint2x4 ? 4 : 1;
}

}  // namespace

std::string_view to_string(DumpTensor::Kind kind) {
  constexpr auto names =
      std::to_array<std::string_view>({"dense", "numpy", "quantized", "sparse", "nested", "meta"});
  return names[static_cast<std::size_t>(kind)];
}

std::string_view to_string(Dump::Format format) {
  constexpr auto names = std::to_array<std::string_view>(
      {"torch-zip", "npy", "layout", "torch-legacy", "npz", "safetensors", "pickle"});
  return names[static_cast<std::size_t>(format)];
}

View paper_view(const Dump& dump, const DumpTensor& tensor, std::uintptr_t storage_address) {
  void* const start = reinterpret_cast<void*>(storage_address);
  View view = View(start, tensor.dtype.value_or(Dtype::bits8), {}, {}, Device::host())
                  .as_strided(tensor.shape, tensor.strides.value(), tensor.offset)
                  .named(tensor.name);
  if (tensor.conj) view = view.conjugated();
  if (tensor.neg) view = view.negated();
  if (!tensor.storage || !tensor.dtype) return view;
  // A storage of unknown size still has a start, which a reversed view can run past.
  const std::int64_t reach = tensor.offset * view.element_size() + view.byte_range().end;
  const std::optional<std::int64_t> bytes = dump.storages[*tensor.storage].bytes;
  if (!bytes) return view.within({start, std::max<std::int64_t>(reach, 0)});
  const bool is_quantized = tensor.kind == DumpTensor::Kind::quantized;
  return view.within({start, *bytes * (is_quantized ? values_per_element(*tensor.dtype) : 1)});
}

void detail::require_room_for(std::size_t tensors) {
  if (tensors > limits::tensors) fail("it has more than ", limits::tensors, " tensors");
}

void detail::add_tensor(Dump& dump, DumpTensor tensor) {
  require_room_for(dump.tensors.size() + 1);
  if (tensor.name.size() > limits::name_bytes) {
    fail("the name ", excerpt(tensor.name), " is longer than ", limits::name_bytes, " bytes");
  }
  try {
    if (tensor.strides) paper_view(dump, tensor);
    for (const DumpTensor& part : tensor.parts) paper_view(dump, part);
  } catch (const InvalidArgument& error) {
    fail("tensor ", excerpt(tensor.name), ": ", error.what());
  }
  dump.tensors.push_back(std::move(tensor));
}

void detail::append_dump(Dump& whole, Dump part, std::string_view prefix) {
  require_room_for(whole.tensors.size() + part.tensors.size());
  const std::size_t storages_before = whole.storages.size();
  std::ranges::move(part.storages, std::back_inserter(whole.storages));
  for (DumpTensor& tensor : part.tensors) {
    shift_storages(tensor, storages_before);
    tensor.name = joined(prefix, tensor.name);
    add_tensor(whole, std::move(tensor));
  }
  whole.metadata.merge(part.metadata);
  whole.skipped_data |= part.skipped_data;
  whole.has_more_paths |= part.has_more_paths;
}

void detail::require_room_in_row(std::size_t count) {
  if (count > limits::in_a_row)
    fail("it has more than ", limits::in_a_row, " saves or tensors in a row");
}

Dump detail::read_row(const std::function<Dump()>& take, const std::function<bool()>& has_more) {
  Dump part = take();
  if (!has_more()) return part;
  Dump all{.format = part.format};
  for (std::size_t i = 0;; ++i, part = take()) {
    require_room_in_row(std::max(i + 1, all.tensors.size() + part.tensors.size()));
    append_dump(all, std::move(part), concat(i));
    if (!has_more()) return all;
  }
}

}  // namespace strideguard
