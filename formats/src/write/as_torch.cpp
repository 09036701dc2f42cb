#include <algorithm>

#include "values/elements.hpp"
#include "write/contiguous.hpp"
#include "write/structure.hpp"

namespace strideguard::detail {
namespace {

class TorchCopy {
 public:
  explicit TorchCopy(ContiguousCopy& copy) : copy_(copy) {}

  void write() {
    const Dump& dump = copy_.dump;
    std::vector<std::optional<DumpTensor>> replacements(dump.tensors.size());
    for (const std::size_t i : copy_.chosen) replacements[i] = replace(dump.tensors[i]);
    if (std::ranges::none_of(replacements, &std::optional<DumpTensor>::has_value)) {
      copy_.fail_as_empty();
    }
    std::optional<std::string> program;
    if (dump.pickled && copy_.chosen.size() == dump.tensors.size()) {
      program = copy_structure(*dump.pickled, replacements, archive_, copy_.losses);
    }
    archive_.add_pickle("data.pkl", program ? std::move(*program) : flat_pickle(replacements));
    archive_.write(copy_.path);
  }

 private:
  std::optional<DumpTensor> replace(const DumpTensor& tensor) {
    DumpTensor replacement = tensor;
    if (tensor.kind == DumpTensor::Kind::meta && tensor.dtype) {
      replacement.strides = contiguous_strides(tensor.shape);
      return replacement;
    }
    const auto has_all = [&](const DumpTensor& part) {
      return copy_.require_values(part, tensor.name);
    };
    if (tensor.parts.empty() ? !has_all(tensor) : !std::ranges::all_of(tensor.parts, has_all)) {
      return std::nullopt;
    }
    if (tensor.parts.empty()) make_contiguous(replacement, tensor);
    for (std::size_t i = 0; i < tensor.parts.size(); ++i) {
      make_contiguous(replacement.parts[i], tensor.parts[i]);
    }
    if (tensor.kind == DumpTensor::Kind::numpy) {
      copy_.losses.add("A NumPy array became a tensor", tensor.name);
    }
    if (tensor.sparse_layout == "jagged") {
      copy_.losses.add("A jagged tensor became a dict of its parts", tensor.name);
    }
    archive_.prepare(replacement);
    return replacement;
  }

  /// Views that were one stay one, as tied weights must.
  void make_contiguous(DumpTensor& replacement, const DumpTensor& tensor) {
    const auto [entry, is_new] = storages_.try_emplace(view_key(tensor));
    if (is_new) entry->second = archive_.add_storage(copy_.values(tensor), tensor.dtype);
    replacement.storage = entry->second;
    replacement.strides = contiguous_strides(tensor.shape);
    replacement.offset = 0;
    replacement.conj = replacement.neg = false;
  }

  std::string flat_pickle(std::vector<std::optional<DumpTensor>>& replacements) {
    copy_.note_flattening(false);
    if (replacements.size() == 1 && replacements.front()->name.empty()) {
      PickleWriter out;
      archive_.pickle_tensor(out, *replacements.front());
      return std::move(out).finish();
    }
    Keys keys(copy_.losses);
    std::vector<DumpTensor> named;
    for (std::optional<DumpTensor>& tensor : replacements) {
      if (!tensor) continue;
      tensor->name = keys.for_name(flat_name(*tensor), "tensor");
      named.push_back(std::move(*tensor));
    }
    return archive_.pickle_dict(named);
  }

  ContiguousCopy& copy_;
  TorchArchive archive_;
  std::map<ViewKey, std::size_t> storages_;
};

}  // namespace

void write_as_torch(ContiguousCopy& copy) { TorchCopy(copy).write(); }

}  // namespace strideguard::detail
