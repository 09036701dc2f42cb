#include "write/torch_archive.hpp"

#include <cmath>

#include "dtype_names.hpp"

namespace strideguard::detail {
namespace {

constexpr std::string_view folder = "archive/";
constexpr std::string_view utilities = "torch._utils";

void pickle_no_hooks(PickleWriter& out) {
  out.call("collections", "OrderedDict", [] {});
}

}  // namespace

std::size_t TorchArchive::add_storage(Payload data, std::optional<Dtype> dtype) {
  // Every PyTorch loads a typed storage, and those from 2.1 on an untyped one.
  const bool is_typed = dtype && !name_in(&DtypeNames::storage_class, *dtype).empty() &&
                        data.bytes % info(*dtype).size == 0;
  storages_.push_back({std::move(data), is_typed ? dtype : std::nullopt});
  return storages_.size() - 1;
}

void TorchArchive::add_pickle(std::string_view name, std::string program) {
  pickles_.push_back({concat(folder, name), {payload_of(std::move(program))}});
}

void TorchArchive::prepare(const DumpTensor& tensor) {
  const Quantization* quantization = tensor.quantization.get();
  if (quantization == nullptr || scales_.contains(quantization)) return;
  const std::vector<Quantization::Channel> channels = quantization->read();
  Scales& scales = scales_[quantization];
  if (!quantization->axis) {
    scales.first = channels.front();
    return;
  }
  const auto add = [&](double Quantization::Channel::* member, Dtype dtype) {
    std::string bytes;
    for (const Quantization::Channel& channel : channels) {
      const double value = channel.*member;
      const std::uint64_t code =
          info(dtype).is_integral() ? std::llround(value) : encode(value, info(dtype).format);
      bytes += little_endian_bytes(code, info(dtype).size);
    }
    scales.tensors.push_back({.dtype = dtype,
                              .shape = {channels.size()},
                              .strides = Dims{1},
                              .storage = add_storage(payload_of(std::move(bytes)), dtype)});
  };
  const bool is_real = quantization->has_real_zero_points;
  add(&Quantization::Channel::scale, is_real ? Dtype::float32 : Dtype::float64);
  add(&Quantization::Channel::zero_point, is_real ? Dtype::float32 : Dtype::int64);
}

void TorchArchive::pickle_tensor(PickleWriter& out, const DumpTensor& tensor) const {
  const auto parts = [&] {
    for (const DumpTensor& part : tensor.parts) pickle_tensor(out, part);
  };
  if (tensor.parameter) {
    DumpTensor data = tensor;
    data.parameter = data.requires_grad = false;
    return out.call(utilities, "_rebuild_parameter", [&] {
      pickle_tensor(out, data);
      out.boolean(tensor.requires_grad);
      pickle_no_hooks(out);
    });
  }
  switch (tensor.kind) {
    case DumpTensor::Kind::quantized:
      return pickle_quantized(out, tensor);
    case DumpTensor::Kind::nested:
      if (!tensor.sparse_layout.empty()) return pickle_named(out, tensor.parts);
      return out.call(utilities, "_rebuild_nested_tensor", parts);
    case DumpTensor::Kind::sparse:
      return out.call(utilities, "_rebuild_sparse_tensor", [&] {
        out.call("torch.serialization", "_get_layout",
                 [&] { out.text("torch." + tensor.sparse_layout); });
        out.tuple([&] {
          parts();
          out.dims(tensor.shape);
          if (tensor.coalesced) out.boolean(true);
        });
      });
    case DumpTensor::Kind::meta:
      return out.call(utilities, "_rebuild_meta_tensor_no_storage", [&] {
        out.global("torch", to_string(*tensor.dtype));
        out.dims(tensor.shape);
        out.dims(*tensor.strides);
        out.boolean(tensor.requires_grad);
      });
    default:
      return pickle_dense(out, tensor);
  }
}

// (storage, offset, size, stride)
void TorchArchive::pickle_view(PickleWriter& out, const DumpTensor& tensor) const {
  const auto& [data, dtype] = storages_[*tensor.storage];
  out.tuple([&] {
    out.text("storage");
    if (dtype) {
      out.global("torch", name_in(&DtypeNames::storage_class, *dtype));
    } else {
      out.global("torch.storage", "UntypedStorage");
    }
    out.text(concat(*tensor.storage));
    out.text("cpu");
    out.integer(dtype ? data.bytes / info(*dtype).size : data.bytes);
  });
  out.add(Opcode::binpersid);
  out.integer(tensor.offset);
  out.dims(tensor.shape);
  out.dims(*tensor.strides);
}

void TorchArchive::pickle_dense(PickleWriter& out, const DumpTensor& tensor) const {
  const bool is_typed = storages_[*tensor.storage].typed_as.has_value();
  out.call(utilities, is_typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3", [&] {
    pickle_view(out, tensor);
    out.boolean(tensor.requires_grad);
    pickle_no_hooks(out);
    if (!is_typed) out.global("torch", to_string(*tensor.dtype));
    if (!tensor.conj && !tensor.neg) return;
    out.dict([&] {
      for (const auto& [name, is_set] : {std::pair("conj", tensor.conj), {"neg", tensor.neg}}) {
        if (!is_set) continue;  // PyTorch goes by whether the key is there.
        out.text(name);
        out.boolean(true);
      }
    });
  });
}

void TorchArchive::pickle_quantized(PickleWriter& out, const DumpTensor& tensor) const {
  const std::optional<int> axis = tensor.quantization->axis;
  const Scales& scales = scales_.at(tensor.quantization.get());
  out.call(utilities, "_rebuild_qtensor", [&] {
    pickle_view(out, tensor);
    out.tuple([&] {
      out.global("torch", axis ? "per_channel_affine" : "per_tensor_affine");
      for (const DumpTensor& numbers : scales.tensors) pickle_dense(out, numbers);
      if (!axis) out.real(scales.first.scale);
      out.integer(axis ? *axis : std::llround(scales.first.zero_point));
    });
    out.boolean(false);
    pickle_no_hooks(out);
  });
}

void TorchArchive::pickle_named(PickleWriter& out, std::span<const DumpTensor> tensors) const {
  out.dict([&] {
    for (const DumpTensor& tensor : tensors) {
      out.text(tensor.name);
      pickle_tensor(out, tensor);
    }
  });
}

std::string TorchArchive::pickle_dict(std::span<const DumpTensor> tensors) const {
  PickleWriter out;
  pickle_named(out, tensors);
  return std::move(out).finish();
}

void TorchArchive::write(const std::filesystem::path& path) const {
  std::vector<ZipEntry> entries = pickles_;
  entries.push_back({concat(folder, "byteorder"), {payload_of("little")}});
  for (std::size_t i = 0; i < storages_.size(); ++i) {
    entries.push_back({concat(folder, "data/", i), {storages_[i].data}});
  }
  entries.push_back({concat(folder, "version"), {payload_of("3\n")}});
  write_zip(path, entries);
}

}  // namespace strideguard::detail
