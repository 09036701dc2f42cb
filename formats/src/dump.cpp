#include <algorithm>
#include <array>

#include <strideguard/dump.hpp>

#include "readers.hpp"

namespace strideguard {
namespace {

using detail::fail;

constexpr std::string_view what_is_read =
    "; the formats read are torch.save's zip form, .npy and layout files";

/// The first characters that are not white space, whatever the text's encoding.
std::string opening_text(std::string_view contents) {
  std::string text = detail::to_utf8(contents.substr(0, 4096));
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  return text;
}

/// The header's length, which is far below 2^32, and then JSON.
bool looks_like_safetensors(std::string_view contents) {
  return contents.size() > 8 && contents.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

/// Names a file that is none of ours, since its owner usually believes that it is.
[[noreturn]] void reject(std::string_view contents, std::string_view text) {
  if (contents.empty() || !text.empty()) detail::reject_failed_download(text);
  if (contents.starts_with("\x1F\x8B")) fail("it is compressed with gzip; unpack it first");
  if (looks_like_safetensors(contents)) fail("it is a safetensors file", what_is_read);
  if (contents.starts_with('\x80')) {
    const bool legacy =
        contents.substr(0, 32).find("\x6C\xFC\x9C\x46\xF9\x20") != std::string_view::npos;
    fail(legacy ? "it is in torch.save's legacy form" : "it looks like a bare Python pickle",
         what_is_read);
  }
  if (std::string_view("PK\3\4").starts_with(contents) ||
      std::string_view("\x93NUMPY").starts_with(contents)) {
    fail("the file is truncated: it ends inside its signature");
  }
  fail("it is not a tensor dump: it starts with ", detail::excerpt(contents.substr(0, 8)),
       what_is_read);
}

}  // namespace

void detail::reject_failed_download(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  if (text.empty()) fail("the file is empty");
  if (text.starts_with("version https://git-lfs")) {
    fail("it is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  if (text.starts_with('<')) fail("it is an HTML or XML page, as a failed download leaves");
}

std::string_view to_string(DumpTensor::Kind kind) {
  constexpr auto names =
      std::to_array<std::string_view>({"dense", "numpy", "quantized", "sparse", "nested", "meta"});
  return names[static_cast<std::size_t>(kind)];
}

std::string_view to_string(Dump::Format format) {
  constexpr auto names = std::to_array<std::string_view>({"torch-zip", "npy", "layout"});
  return names[static_cast<std::size_t>(format)];
}

Dump read_dump(const std::filesystem::path& path) { return read_dump(detail::open_file(path)); }

Dump read_dump(const Bytes& contents) try {
  const std::string_view bytes = contents.view;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) {
    return detail::read_torch_zip(contents);
  }
  if (bytes.starts_with("\x93NUMPY")) return detail::read_npy(contents);
  const std::string text = opening_text(bytes);
  if (looks_like_safetensors(bytes) || !(text.starts_with('{') || text.starts_with('['))) {
    reject(bytes, text);
  }
  if (bytes.size() > detail::limits::layout_file_bytes) {
    fail("a layout file can have at most ", detail::bytes_text(detail::limits::layout_file_bytes));
  }
  return detail::read_layout_file(detail::to_utf8(bytes));
} catch (const InvalidArgument& impossible_shape) {
  fail(impossible_shape.what());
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
  return view.within(
      {start, dump.storages[*tensor.storage].bytes.value_or(std::max<std::int64_t>(reach, 0))});
}

void detail::add_tensor(Dump& dump, DumpTensor tensor) {
  if (dump.tensors.size() == limits::tensors) {
    fail("it has more than ", limits::tensors, " tensors");
  }
  if (tensor.name.size() > limits::name_bytes) {
    fail("the name ", excerpt(tensor.name), " is longer than ", limits::name_bytes, " bytes");
  }
  try {
    if (tensor.strides) paper_view(dump, tensor);
  } catch (const InvalidArgument& error) {
    fail("tensor ", excerpt(tensor.name), ": ", error.what());
  }
  dump.tensors.push_back(std::move(tensor));
}

}  // namespace strideguard
