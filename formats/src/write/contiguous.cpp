#include "write/contiguous.hpp"

#include <algorithm>

#include <strideguard/dump_writer.hpp>

#include "values/elements.hpp"

namespace strideguard {
namespace detail {

Payload ContiguousCopy::values(const DumpTensor& tensor) const {
  return {paper_view(dump, tensor).bytes(), [this, &tensor]() -> Stream {
            const Bytes data = dump.storages[*tensor.storage].read();
            return
                [data, elements = Elements(dump, tensor, data.view, Elements::Order::of_indices)](
                    std::span<char> space) mutable { return elements.read(space); };
          }};
}

bool ContiguousCopy::require_values(const DumpTensor& tensor, std::string_view name) {
  if (has_values(dump, tensor)) return true;
  const bool has_data = tensor.storage && dump.storages[*tensor.storage].read;
  const bool is_packed = tensor.quantization && info(*tensor.dtype).kind == DtypeKind::packed;
  losses.add(!tensor.dtype || is_packed ? "Left out, for its type"
             : has_data                 ? "Left out, as it reaches beyond its storage"
                                        : "Left out, as the file has no values for it",
             name);
  return false;
}

bool ContiguousCopy::require_dense(const DumpTensor& tensor) {
  if (tensor.kind == DumpTensor::Kind::dense || tensor.kind == DumpTensor::Kind::numpy) {
    return require_values(tensor, tensor.name);
  }
  losses.add(concat("Left out, as only a .pt file holds ", tensor.kind, " tensors"), tensor.name);
  return false;
}

bool ContiguousCopy::was_pickled() const {
  return dump.pickled || dump.format == Dump::Format::torch_zip ||
         dump.format == Dump::Format::torch_legacy || dump.format == Dump::Format::pickle;
}

void ContiguousCopy::note_flattening(bool keeps_metadata) {
  if (!keeps_metadata && !dump.metadata.empty()) losses.add("The safetensors metadata is left out");
  if (dump.torchscript)
    losses.add("The module's code, and all else that is no tensor, is left out");
  const bool is_bare = dump.tensors.size() == 1 && dump.tensors.front().name.empty();
  if (was_pickled() && !dump.torchscript && !is_bare) {
    losses.add("The tensors are stored under their dotted names, and all else is left out");
  }
}

void ContiguousCopy::fail_as_empty() const {
  const std::vector<std::string> why = losses.sentences();
  fail("there is no tensor to write", why.empty() ? "" : ". " + why.front());
}

namespace {

using Writer = void (*)(ContiguousCopy&);

Writer choose_writer(const std::filesystem::path& path, const Dump& dump, std::size_t tensors) {
  std::string ending = path.extension().string();
  std::ranges::transform(ending, ending.begin(), lower_case);
  if (ending == ".npy") return write_as_npy;
  if (ending == ".npz") return write_as_npz;
  if (ending == ".safetensors") return write_as_safetensors;
  if (ending == ".pt" || ending == ".pth") return write_as_torch;
  if (dump.format == Dump::Format::npy && tensors == 1) return write_as_npy;
  if (dump.format == Dump::Format::npy || dump.format == Dump::Format::npz) return write_as_npz;
  return dump.format == Dump::Format::safetensors ? write_as_safetensors : write_as_torch;
}

}  // namespace
}  // namespace detail

std::vector<std::string> write_contiguous(const std::filesystem::path& path, const Dump& dump,
                                          std::span<const std::size_t> chosen) {
  if (std::ranges::any_of(chosen, [&](std::size_t i) { return i >= dump.tensors.size(); })) {
    throw InvalidArgument("a chosen tensor is not in the dump");
  }
  detail::ContiguousCopy copy{path, dump, chosen};
  const detail::Writer write = detail::choose_writer(path, dump, chosen.size());
  write(copy);

  const bool is_torch = write == detail::write_as_torch;
  std::map<std::size_t, const DumpTensor*> first_users;
  for (const std::size_t i : chosen) {
    const DumpTensor& tensor = dump.tensors[i];
    if (!tensor.storage) continue;
    const DumpTensor& first = *first_users.try_emplace(*tensor.storage, &tensor).first->second;
    if (&first != &tensor && !(is_torch && detail::view_key(first) == detail::view_key(tensor))) {
      copy.losses.add("No longer shares its storage with an earlier tensor", tensor.name);
    }
    const std::string& location = dump.storages[*tensor.storage].location;
    if (is_torch && !location.empty() && location != "cpu") {
      copy.losses.add("Tensors that were on a device will load on the CPU");
    }
    if (tensor.masked) copy.losses.add("Its mask is left out, so masked values count", tensor.name);
    if (!is_torch && tensor.requires_grad) copy.losses.add("requires_grad is not kept");
  }
  return copy.losses.sentences();
}

}  // namespace strideguard
