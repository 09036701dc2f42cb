#include <algorithm>

#include "dtype_names.hpp"
#include "json.hpp"
#include "write/contiguous.hpp"
#include "write/pickle_writer.hpp"

namespace strideguard::detail {

void write_as_safetensors(ContiguousCopy& copy) {
  constexpr const char* metadata_key = "__metadata__";
  Keys keys(copy.losses);
  keys.reserve(metadata_key);
  std::vector<std::pair<std::string, const DumpTensor*>> kept;
  for (const std::size_t i : copy.chosen) {
    const DumpTensor& tensor = copy.dump.tensors[i];
    if (!copy.require_dense(tensor)) continue;
    const bool is_lone_pair = tensor.dtype == Dtype::float4_e2m1fn_x2 && tensor.shape.empty();
    if (name_in(&DtypeNames::safetensors, *tensor.dtype).empty() || is_lone_pair) {
      copy.losses.add(concat("Left out, as safetensors has no ", *tensor.dtype), tensor.name);
    } else {
      kept.emplace_back(keys.for_name(flat_name(tensor), "tensor"), &tensor);
    }
  }
  if (kept.empty()) copy.fail_as_empty();
  copy.note_flattening(true);
  // The format has no padding, so the widest come first to keep each aligned.
  std::ranges::stable_sort(kept, std::greater(),
                           [](const auto& entry) { return info(*entry.second->dtype).size; });

  Json header{{metadata_key, copy.dump.metadata}};
  if (copy.was_pickled()) header[metadata_key]["format"] = "pt";  // transformers asks for it.
  std::vector<Payload> pieces(1);
  std::int64_t end = 0;
  for (const auto& [key, tensor] : kept) {
    std::vector<std::int64_t> shape(tensor->shape.begin(), tensor->shape.end());
    if (tensor->dtype == Dtype::float4_e2m1fn_x2)
      shape.back() = std::min(shape.back(), INT64_MAX / 2) * 2;
    const std::int64_t begin = end;
    end += std::min(pieces.emplace_back(copy.values(*tensor)).bytes, INT64_MAX - end);
    header[key] = {{"dtype", name_in(&DtypeNames::safetensors, *tensor->dtype)},
                   {"shape", shape},
                   {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');
  pieces.front() = payload_of(little_endian_bytes(text.size(), 8) + text);
  write_file(copy.path, pieces);
}

}  // namespace strideguard::detail
