#include "pickled_tensor.hpp"

#include <array>
#include <utility>

#include "pickled_array.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

using Kind = PickleNode::Kind;

/// The element type of a storage class. An untyped storage counts bytes.
Dtype storage_dtype(const PickleNode& storage_class) {
  using enum Dtype;
  constexpr auto classes =
      std::to_array<std::pair<std::string_view, Dtype>>({{"Float", float32},
                                                         {"Double", float64},
                                                         {"Half", float16},
                                                         {"BFloat16", bfloat16},
                                                         {"Long", int64},
                                                         {"Int", int32},
                                                         {"Short", int16},
                                                         {"Char", int8},
                                                         {"Byte", uint8},
                                                         {"Bool", boolean},
                                                         {"ComplexFloat", complex64},
                                                         {"ComplexDouble", complex128},
                                                         {"QInt8", qint8},
                                                         {"QUInt8", quint8},
                                                         {"QInt32", qint32},
                                                         {"QUInt4x2", quint4x2},
                                                         {"QUInt2x4", quint2x4},
                                                         {"Untyped", uint8},
                                                         {"_Untyped", uint8}});
  for (const auto& [stem, dtype] : classes) {
    if (storage_class.text.starts_with(stem) &&
        storage_class.text.substr(stem.size()) == "Storage") {
      return dtype;
    }
  }
  fail("the storage class ", excerpt(storage_class.text), " is unknown");
}

/// A dtype newer than our table is kept by name, so that the rest of the file can still be read.
void set_dtype(DumpTensor& tensor, const PickleNode& dtype) {
  if (dtype.kind != Kind::global) fail("the pickle is damaged: expected a dtype");
  tensor.dtype = parse_dtype(dtype.text);
  if (!tensor.dtype) tensor.descr = dtype.text.substr(0, 80);
}

void set_lazy_bits(DumpTensor& tensor, const PickleNode& flags) {
  for (std::size_t i = 0; flags.keyed && i < flags.items.size(); i += 2) {
    if (flags.items[i]->text == "conj") tensor.conj = flags.items[i + 1]->integer != 0;
    if (flags.items[i]->text == "neg") tensor.neg = flags.items[i + 1]->integer != 0;
  }
}

/// From arguments that go on (dtype, size, stride).
DumpTensor without_data(const PickleNode& arguments, std::size_t dtype_at) {
  DumpTensor tensor{.kind = DumpTensor::Kind::meta,
                    .shape = arguments.at(dtype_at + 1).as_dims(),
                    .strides = arguments.at(dtype_at + 2).as_dims()};
  set_dtype(tensor, arguments.at(dtype_at));
  return tensor;
}

}  // namespace

bool TensorReader::may_be_tensor(const PickleNode& node) {
  return node.kind == Kind::call &&
         (node.callable->text.starts_with("_rebuild_") || makes_array(node));
}

std::optional<DumpTensor> TensorReader::read(const PickleNode& node, int depth) {
  if (!may_be_tensor(node)) return std::nullopt;
  if (const auto found = known_.find(&node); found != known_.end()) return found->second;
  std::optional<DumpTensor> tensor = rebuild(*node.callable, *node.arguments, depth);
  if (!tensor) tensor = read_pickled_array(node, owner_, dump_);
  if (tensor) known_.emplace(&node, *tensor);
  return tensor;
}

std::optional<DumpTensor> TensorReader::rebuild(const PickleNode& function,
                                                const PickleNode& arguments, int depth) {
  if (depth > limits::nesting) fail("a tensor is wrapped more than ", limits::nesting, " deep");
  if (function.is("torch._tensor", "_rebuild_from_type_v2") ||
      function.is("torch._tensor", "_rebuild_from_type") ||
      function.is("torch.tensor", "_rebuild_from_type")) {
    return rebuild(arguments.at(0), arguments.at(2), depth + 1);
  }
  const std::string_view name = function.text;
  if (!name.starts_with("_rebuild_") || !function.is("torch._utils", name)) return std::nullopt;

  if (name == "_rebuild_tensor") return strided(arguments, {}, {});
  if (name == "_rebuild_tensor_v2") return strided(arguments, {}, 6);
  if (name == "_rebuild_tensor_v3") return strided(arguments, 6, 7);
  if (name == "_rebuild_sparse_tensor") return sparse(arguments.at(1), depth);
  if (name == "_rebuild_meta_tensor_no_storage") return without_data(arguments, 0);
  if (name == "_rebuild_wrapper_subclass") return without_data(arguments, 1);
  if (name.starts_with("_rebuild_parameter") || name.starts_with("_rebuild_device_tensor_from_")) {
    return read(arguments.at(0), depth + 1);
  }
  if (name == "_rebuild_qtensor") {
    DumpTensor tensor = strided(arguments, {}, {});
    tensor.kind = DumpTensor::Kind::quantized;
    return tensor;
  }
  if (name == "_rebuild_nested_tensor") {
    const DumpTensor sizes = part(arguments.at(1), depth);
    return DumpTensor{.kind = DumpTensor::Kind::nested,
                      .dtype = part(arguments.at(0), depth).dtype,
                      .shape = {sizes.shape.empty() ? 0 : sizes.shape[0]}};
  }
  fail("a tensor is saved through torch._utils.", name.substr(0, 80), ", which is unknown");
}

DumpTensor TensorReader::part(const PickleNode& node, int depth) {
  if (std::optional<DumpTensor> tensor = read(node, depth + 1)) return *tensor;
  fail("the pickle is damaged: expected a tensor");
}

// From arguments that start (storage, offset, size, stride).
DumpTensor TensorReader::strided(const PickleNode& arguments, std::optional<std::size_t> dtype_at,
                                 std::optional<std::size_t> flags_at) {
  if (arguments.at(0).kind != Kind::persistent) {
    fail("a tensor's storage is not a member of the archive");
  }
  const PickleNode& id = *arguments.at(0).arguments;  // ("storage", class, key, location, count)
  DumpTensor tensor{.dtype = storage_dtype(id.at(1)),
                    .shape = arguments.at(2).as_dims(),
                    .strides = arguments.at(3).as_dims(),
                    .offset = arguments.at(1).as_integer()};

  const auto [known, is_new] = storages_.try_emplace(id.at(2).as_text(), dump_.storages.size());
  tensor.storage = known->second;
  if (is_new) {
    const std::int64_t count = id.at(4).as_integer();
    std::int64_t bytes = 0;
    if (count < 0 || __builtin_mul_overflow(count, info(*tensor.dtype).size, &bytes)) {
      fail("a storage claims ", count, " elements");
    }
    dump_.storages.push_back(source_(known->first, bytes));
  }
  if (dtype_at) set_dtype(tensor, arguments.at(*dtype_at));
  if (flags_at && *flags_at < arguments.items.size()) {
    set_lazy_bits(tensor, arguments.at(*flags_at));
  }
  return tensor;
}

// The parts are index tensors, the values, and then the size.
DumpTensor TensorReader::sparse(const PickleNode& parts, int depth) {
  DumpTensor tensor{.kind = DumpTensor::Kind::sparse};
  std::size_t index = 0;
  for (; index < 3; ++index) {
    const std::optional<DumpTensor> dense = read(parts.at(index), depth + 1);
    if (!dense) break;
    tensor.dtype = dense->dtype;
  }
  tensor.shape = parts.at(index).as_dims();
  return tensor;
}

}  // namespace strideguard::detail
