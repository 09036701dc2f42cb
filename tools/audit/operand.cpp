#include "operand.hpp"

#include <algorithm>
#include <cstring>

#include <strideguard/detail/text.hpp>
#include <strideguard/reduce.hpp>

#include "audit.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

/// Where the path ends. It may be "-", for standard input.
std::size_t end_of_path(const std::string& argument) {
  if (argument == "-" || argument.starts_with("-:")) return 1;
  return end_of_existing_path(argument).value_or(std::min(argument.rfind(':'), argument.size()));
}

const DumpTensor& find_tensor(const Dump& dump, std::optional<std::string_view> name) {
  if (dump.tensors.empty()) throw FormatError("the file has no tensors");
  if (!name) {
    if (dump.tensors.size() == 1) return dump.tensors.front();
    throw FormatError(concat("the file has ", dump.tensors.size(),
                             " tensors; choose one with FILE:NAME, such as ",
                             detail::excerpt(dump.tensors.front().name)));
  }
  std::vector<std::string_view> names;
  names.reserve(dump.tensors.size());
  for (const DumpTensor& tensor : dump.tensors) names.emplace_back(tensor.name);
  const auto matches = std::ranges::count(names, *name);
  if (matches == 1) return dump.tensors[std::ranges::find(names, *name) - names.begin()];
  if (matches > 1) throw FormatError(concat(matches, " tensors have that name"));
  if (names == std::vector<std::string_view>{""}) {
    throw FormatError("the file's one tensor has no name; leave the name out");
  }
  throw FormatError(concat("no tensor has that name", detail::did_you_mean(*name, names)));
}

}  // namespace

View Operands::read(const std::string& argument) try {
  const std::size_t end = end_of_path(argument);
  const std::string path = argument.substr(0, end);
  if (!dumps_.contains(path)) dumps_.emplace(path, read_dump(path));
  const Dump& dump = dumps_.at(path);
  std::optional<std::string_view> name;
  if (end < argument.size()) name = std::string_view(argument).substr(end + 1);
  return values_of(dump, find_tensor(dump, name)).named(argument);
} catch (const FormatError& error) {
  throw FormatError(concat(argument, ": ", error.what()));
}

View Operands::values_of(const Dump& dump, const DumpTensor& tensor) {
  const bool is_dense =
      tensor.kind == DumpTensor::Kind::dense || tensor.kind == DumpTensor::Kind::numpy;
  if (!is_dense) throw FormatError(concat("it is a ", tensor.kind, " tensor, and must be dense"));
  const auto is_real = [](const DtypeInfo& type) {
    return type.kind != DtypeKind::boolean && type.kind <= DtypeKind::floating;
  };
  if (!tensor.dtype || !is_real(info(*tensor.dtype))) {
    throw FormatError(concat("it is ", type_text(tensor), ", and must be floats or integers"));
  }
  if (tensor.neg && !detail::reducible_dtypes.contains(*tensor.dtype)) {
    throw FormatError(
        concat("it is ", type_text(tensor), " with a neg bit; save its resolve_neg()"));
  }
  if (!tensor.storage || !dump.storages[*tensor.storage].read) {
    throw FormatError("the file describes it, but holds none of its values");
  }
  const DumpStorage& storage = dump.storages[*tensor.storage];
  const std::string_view bytes = contents_.emplace_back(storage.read()).view;
  View view = paper_view(dump, tensor, reinterpret_cast<std::uintptr_t>(bytes.data()));
  if (view.empty()) return {view.data(), view.dtype(), view.shape(), view.strides(), view.device()};
  if (!view.is_in_bounds()) throw FormatError("it reaches beyond its storage");

  const std::int64_t size = view.element_size();
  const bool is_swapped = storage.byte_order != std::endian::native;
  if (!is_swapped && !tensor.neg && view.address() % size == 0) return view;

  // The whole range is copied, which keeps the strides, and is small even for a vast broadcast.
  const ByteRange range = view.byte_range();
  auto* const copy = static_cast<char*>(copies_.emplace_back(range.size(), Device::host()).data());
  std::memcpy(copy, static_cast<const char*>(view.data()) + range.begin, range.size());
  for (char* element = copy; element != copy + range.size(); element += size) {
    if (is_swapped) std::reverse(element, element + size);
    if (tensor.neg) element[size - 1] ^= '\x80';
  }
  return {static_cast<void*>(copy - range.begin), view.dtype(), view.shape(), view.strides(),
          Device::host()};
}

}  // namespace strideguard::audit
