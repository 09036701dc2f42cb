#include "pickle/tensor.hpp"

#include <algorithm>
#include <utility>

#include "dtype_names.hpp"
#include "pickle/array.hpp"
#include "readers.hpp"
#include "torch_legacy.hpp"
#include "values/numbers.hpp"

namespace strideguard::detail {
namespace {

using Kind = PickleNode::Kind;

/// The element type of a storage class. An untyped storage counts bytes.
Dtype storage_dtype(const PickleNode& storage_class) {
  if (storage_class.text.ends_with("UntypedStorage")) return Dtype::uint8;
  if (const auto dtype = dtype_named(&DtypeNames::storage_class, storage_class.text)) return *dtype;
  fail("the storage class ", excerpt(storage_class.text), " is unknown");
}

/// A dtype newer than our table is kept by name, so that the rest of the file can still be read.
void set_dtype(DumpTensor& tensor, const PickleNode& dtype) {
  if (dtype.kind != Kind::global) fail("the pickle is damaged: expected a dtype");
  tensor.dtype = parse_dtype(dtype.text);
  if (!tensor.dtype) tensor.descr = dtype.text.substr(0, 80);
}

bool is_true(const PickleNode& arguments, std::size_t index) {
  return index < arguments.items.size() && arguments.items[index]->integer != 0;
}

void set_lazy_bits(DumpTensor& tensor, const PickleNode& arguments, std::size_t index) {
  if (index >= arguments.items.size()) return;
  const auto is_set = [&flags = arguments.at(index)](std::string_view name) {
    const PickleNode* flag = flags.find(name);
    return flag != nullptr && flag->integer != 0;
  };
  tensor.conj = is_set("conj");
  tensor.neg = is_set("neg");
}

/// From arguments that go on (dtype, size, stride).
DumpTensor without_data(const PickleNode& arguments, std::size_t dtype_at) {
  DumpTensor tensor{.kind = DumpTensor::Kind::meta,
                    .shape = arguments.at(dtype_at + 1).as_dims(),
                    .strides = arguments.at(dtype_at + 2).as_dims()};
  set_dtype(tensor, arguments.at(dtype_at));
  return tensor;
}

/// Before PyTorch 1.0, a parameter was pickled as a call of its class.
bool is_parameter_class(const PickleNode& node) {
  return node.is("torch.nn.parameter", "Parameter");
}

DumpStorage slice_of(DumpStorage whole, const PickleNode& slice, std::int64_t element_size) {
  const std::int64_t begin = storage_bytes(slice.at(1).as_integer(), element_size);
  const std::int64_t bytes = storage_bytes(slice.at(2).as_integer(), element_size);
  if (begin + bytes > whole.bytes) fail("a slice of a storage reaches beyond it");
  return {.bytes = bytes, .read = [read = std::move(whole.read), begin] {
            Bytes data = read();
            data.view.remove_prefix(begin);
            return data;
          }};
}

}  // namespace

std::int64_t storage_bytes(std::int64_t count, std::int64_t element_size) {
  constexpr std::int64_t most = std::int64_t{1} << 60;
  if (count < 0 || count > most / element_size) fail("a storage claims ", count, " elements");
  return count * element_size;
}

StorageId::StorageId(const PickleNode& persistent) {
  if (persistent.kind != Kind::persistent) fail("the pickle is damaged: expected a storage");
  const PickleNode& id = *persistent.arguments;
  dtype = storage_dtype(id.at(1));
  key = id.at(2).as_text();
  location = id.at(3).text.substr(0, 80);
  bytes = storage_bytes(id.at(4).as_integer(), info(dtype).size);
  slice = id.items.size() > 5 && id.at(5).kind != Kind::none ? &id.at(5) : nullptr;
}

bool TensorReader::may_be_tensor(const PickleNode& node) {
  return node.kind == Kind::call && (node.callable->text.starts_with("_rebuild_") ||
                                     is_parameter_class(*node.callable) || makes_array(node));
}

const DumpTensor* TensorReader::read(const PickleNode& node, int depth) {
  if (!may_be_tensor(node)) return nullptr;
  if (const auto found = known_.find(&node); found != known_.end()) return &found->second;
  std::optional<DumpTensor> tensor = rebuild(*node.callable, *node.arguments, depth);
  if (!tensor) tensor = read_pickled_array(node, owner_, dump_);
  return tensor ? &known_.emplace(&node, std::move(*tensor)).first->second : nullptr;
}

std::optional<DumpTensor> TensorReader::rebuild(const PickleNode& function,
                                                const PickleNode& arguments, int depth) {
  if (depth > limits::nesting) fail("a tensor is wrapped more than ", limits::nesting, " deep");
  if (function.is("torch._tensor", "_rebuild_from_type_v2") ||
      function.is("torch._tensor", "_rebuild_from_type") ||
      function.is("torch.tensor", "_rebuild_from_type")) {
    return rebuild(arguments.at(0), arguments.at(2), depth + 1);
  }
  if (function.is("torch.nested._internal.nested_tensor", "_rebuild_njt")) {
    return jagged(arguments.at(0), depth);
  }
  const std::string_view name = is_parameter_class(function) ? "_rebuild_parameter" : function.text;
  if (!is_parameter_class(function) && !function.is("torch._utils", name)) return std::nullopt;

  if (name == "_rebuild_tensor" || name == "_rebuild_tensor_v2" || name == "_rebuild_tensor_v3") {
    DumpTensor tensor = strided(arguments);
    tensor.requires_grad = is_true(arguments, 4);
    if (name.ends_with("v3")) set_dtype(tensor, arguments.at(6));
    set_lazy_bits(tensor, arguments, name.ends_with("v3") ? 7 : 6);
    return tensor;
  }
  if (name == "_rebuild_sparse_tensor") return sparse(arguments, depth);
  if (name == "_rebuild_nested_tensor") return nested(arguments, depth);
  if (name == "_rebuild_qtensor") return quantized(arguments, depth);
  if (name == "_rebuild_meta_tensor_no_storage") return without_data(arguments, 0);
  if (name == "_rebuild_wrapper_subclass") return without_data(arguments, 1);
  const bool is_parameter = name.starts_with("_rebuild_parameter");
  if (is_parameter || name.starts_with("_rebuild_device_tensor_from_")) {
    const DumpTensor* inner = arguments.items.empty() ? nullptr : read(arguments.at(0), depth + 1);
    if (inner == nullptr) return std::nullopt;
    DumpTensor tensor = *inner;
    tensor.parameter = is_parameter;
    tensor.requires_grad = is_true(arguments, is_parameter ? 1 : 3);
    return tensor;
  }
  if (!name.starts_with("_rebuild_")) return std::nullopt;
  fail("a tensor is saved through torch._utils.", name.substr(0, 80), ", which is unknown");
}

DumpTensor TensorReader::dense_part(const PickleNode& node, std::string name, int depth) {
  const DumpTensor* tensor = read(node, depth + 1);
  if (tensor == nullptr || !tensor->strides || tensor->quantization) {
    fail("the pickle is damaged: expected a dense tensor");
  }
  DumpTensor part = *tensor;
  part.name = std::move(name);
  return part;
}

// From arguments that start (storage, offset, size, stride).
DumpTensor TensorReader::strided(const PickleNode& arguments) {
  const TypedStorage typed = storage(arguments.at(0));
  return {.dtype = typed.dtype,
          .shape = arguments.at(2).as_dims(),
          .strides = arguments.at(3).as_dims(),
          .offset = arguments.at(1).as_integer(),
          .storage = typed.number};
}

// From (layout, (index tensors, values, size)).
DumpTensor TensorReader::sparse(const PickleNode& arguments, int depth) {
  const PickleNode& layout = arguments.at(0);
  std::string_view word = layout.kind == Kind::call ? layout.arguments->at(0).text : layout.text;
  if (word.starts_with("torch.")) word.remove_prefix(6);
  std::vector<const char*> names{"indices", "values"};
  if (word == "sparse_csr" || word == "sparse_bsr") {
    names = {"crow_indices", "col_indices", "values"};
  } else if (word == "sparse_csc" || word == "sparse_bsc") {
    names = {"ccol_indices", "row_indices", "values"};
  } else if (word != "sparse_coo") {
    fail("the sparse layout ", excerpt(word), " is unknown");
  }

  const PickleNode& parts = arguments.at(1);
  DumpTensor tensor{.kind = DumpTensor::Kind::sparse,
                    .shape = parts.at(names.size()).as_dims(),
                    .sparse_layout = std::string(word)};
  for (const char* name : names) {
    tensor.parts.push_back(dense_part(parts.at(tensor.parts.size()), name, depth));
  }
  tensor.dtype = tensor.parts.back().dtype;
  tensor.coalesced = is_true(parts, names.size() + 1);
  return tensor;
}

// Its shape is the number of tensors in it.
DumpTensor TensorReader::nested(const PickleNode& arguments, int depth) {
  DumpTensor tensor{.kind = DumpTensor::Kind::nested};
  for (const char* name : {"buffer", "sizes", "strides", "offsets"}) {
    tensor.parts.push_back(dense_part(arguments.at(tensor.parts.size()), name, depth));
  }
  tensor.dtype = tensor.parts[0].dtype;
  tensor.shape = {tensor.parts[1].shape.empty() ? 0 : tensor.parts[1].shape[0]};
  return tensor;
}

// A nested tensor too, whose members are slices of one tensor of values.
DumpTensor TensorReader::jagged(const PickleNode& keywords, int depth) {
  DumpTensor tensor{.kind = DumpTensor::Kind::nested, .sparse_layout = "jagged"};
  for (const char* name : {"values", "offsets", "lengths"}) {
    const PickleNode* part = keywords.find(name);
    if (part == nullptr || part->kind == Kind::none) break;
    tensor.parts.push_back(dense_part(*part, name, depth));
  }
  if (tensor.parts.size() < 2 || tensor.parts[1].shape.empty()) {
    fail("the pickle is damaged: a jagged tensor lacks its values or offsets");
  }
  tensor.dtype = tensor.parts[0].dtype;
  tensor.shape = {std::max<std::int64_t>(tensor.parts[1].shape[0], 1) - 1};
  return tensor;
}

// The fifth argument is (scheme, scale, zero point) or (scheme, scales, zero points, axis).
DumpTensor TensorReader::quantized(const PickleNode& arguments, int depth) {
  DumpTensor tensor = strided(arguments);
  tensor.kind = DumpTensor::Kind::quantized;
  const PickleNode& scheme = arguments.at(4);
  Quantization quantization;
  std::size_t channels = 1;
  if (scheme.items.size() > 3) {
    const std::int64_t axis = scheme.at(3).as_integer();
    if (axis < 0 || axis >= std::ssize(tensor.shape))
      fail("a tensor is quantised along an axis that it does not have");
    quantization.axis = static_cast<int>(axis);
    channels = tensor.shape[axis];
  }
  Dtype dtype{};
  const auto scales = numbers(scheme.at(1), depth, dtype);
  const auto zero_points = numbers(scheme.at(2), depth, dtype);
  quantization.has_real_zero_points = !info(dtype).is_integral();
  quantization.read = [=] {
    const std::vector<double> each_scale = scales();
    const std::vector<double> each_zero = zero_points();
    if (each_scale.size() != channels || each_zero.size() != channels) {
      fail("a quantised tensor lacks a scale or a zero point for each channel");
    }
    std::vector<Quantization::Channel> all(channels);
    for (std::size_t i = 0; i < channels; ++i) all[i] = {each_scale[i], each_zero[i]};
    return all;
  };
  tensor.quantization = std::make_shared<const Quantization>(std::move(quantization));
  return tensor;
}

// A number, or a tensor of them whose storage is kept out of the dump.
std::function<std::vector<double>()> TensorReader::numbers(const PickleNode& node, int depth,
                                                           Dtype& dtype) const {
  if (node.kind != Kind::call) {
    dtype = node.kind == Kind::real ? Dtype::float64 : Dtype::int64;
    return [value = node.as_real()] { return std::vector{value}; };
  }
  if (!node.calls("torch._utils", "_rebuild_tensor_v2")) fail("a tensor's scales are no tensor");
  Dump apart;
  add_tensor(apart, TensorReader(apart, source_, owner_).dense_part(node, "scales", depth));
  dtype = *apart.tensors.front().dtype;
  return [apart = std::move(apart)] { return read_numbers(apart, apart.tensors.front()); };
}

TensorReader::TypedStorage TensorReader::storage(const PickleNode& node) {
  if (node.calls("torch.storage", "_load_from_bytes")) return embedded_storage(node);
  const StorageId id(node);
  if (!source_) fail("its storages are not with it: name the whole file that torch.save wrote");
  const std::string_view key = id.slice != nullptr ? id.slice->at(0).as_text() : id.key;
  if (!storages_.contains(key)) {
    DumpStorage found = source_(id.key, id.bytes);
    if (id.slice != nullptr) found = slice_of(std::move(found), *id.slice, info(id.dtype).size);
    found.location = id.location;
    storages_[key] = dump_.storages.size();
    dump_.storages.push_back(std::move(found));
  }
  return {storages_[key], id.dtype};
}

// pickle.dump() writes each storage as the bytes of a file in the legacy form.
TensorReader::TypedStorage TensorReader::embedded_storage(const PickleNode& call) {
  const PickledBytes pickled = call.arguments->at(0).as_bytes();
  if (const auto found = embedded_.find(pickled.stored.data()); found != embedded_.end()) {
    return found->second;
  }
  const LegacyFile file(pickled.decode(owner_));
  const StorageId id(file.object().root());
  dump_.storages.push_back(file.storages()(id.key, id.bytes));
  dump_.storages.back().location = id.location;
  return embedded_[pickled.stored.data()] = {dump_.storages.size() - 1, id.dtype};
}

}  // namespace strideguard::detail
