#include "pickle/array.hpp"

#include "numpy_array.hpp"
#include "readers.hpp"
#include "values/numbers.hpp"

namespace strideguard::detail {
namespace {

using Kind = PickleNode::Kind;

/// NumPy 2 renamed numpy.core.
bool calls_numpy(const PickleNode& call, std::string_view module, std::string_view name) {
  return call.callable->text == name && (call.callable->is(concat("numpy._core.", module), name) ||
                                         call.callable->is(concat("numpy.core.", module), name));
}

/// These two are filled in from a state of (version, shape, dtype, Fortran order, data).
bool makes_blank_array(const PickleNode& call) {
  return calls_numpy(call, "multiarray", "_reconstruct") ||
         call.callable->is("numpy.ma.core", "_mareconstruct");
}

NumpyType read_type(const PickleNode& node) {
  // A type from another package, such as ml_dtypes, is pickled by its class and not by a code.
  if (node.kind != Kind::call || !node.callable->is("numpy", "dtype") || node.state == nullptr) {
    return {.descr = "?"};
  }
  const PickleNode& code = node.arguments->at(0);
  if (code.kind == Kind::global) return {.descr = std::string(code.text.substr(0, 80))};
  return parse_numpy_type(
      concat(node.state->at(1).as_text().substr(0, 1), code.as_text().substr(0, 80)));
}

std::function<Bytes()> data_reader(const PickleNode& node, const std::shared_ptr<const void>& owner,
                                   const NumpyType& type, const Dims& shape) {
  if (!type.dtype) return {};
  const PickledBytes stored = node.as_bytes();
  const auto needed = static_cast<std::size_t>(array_bytes(shape, *type.item_bytes));
  return [stored, owner, needed] {
    Bytes data = stored.decode(owner);
    if (data.view.size() < needed) {
      fail("an array needs ", needed, " bytes, and the pickle has ", data.view.size());
    }
    return data;
  };
}

void permute(DumpTensor& array, const Dims& order) {
  const DumpTensor stored = array;
  if (order.size() != stored.shape.size()) fail("an array's order of axes does not fit its shape");
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    const auto source = static_cast<std::size_t>(order[axis]);
    if (source >= order.size()) fail("an array's order of axes does not fit its shape");
    array.shape[axis] = stored.shape[source];
    (*array.strides)[axis] = (*stored.strides)[source];
  }
}

}  // namespace

bool makes_array(const PickleNode& call) {
  return makes_blank_array(call) || calls_numpy(call, "numeric", "_frombuffer");
}

std::optional<DumpTensor> read_pickled_array(const PickleNode& call,
                                             const std::shared_ptr<const void>& owner, Dump& dump) {
  const auto make = [&](const PickleNode& data, const PickleNode& dtype, const PickleNode& sizes,
                        bool fortran_order) {
    const NumpyType type = read_type(dtype);
    const Dims shape = sizes.as_dims();
    return make_array(dump, type, shape, fortran_order, data_reader(data, owner, type, shape));
  };

  if (makes_blank_array(call) && call.state != nullptr) {
    const PickleNode& state = *call.state;
    DumpTensor array = make(state.at(4), state.at(2), state.at(1), state.at(3).as_integer() != 0);
    array.masked = call.callable->text == "_mareconstruct";
    return array;
  }
  if (!calls_numpy(call, "numeric", "_frombuffer")) return std::nullopt;
  const PickleNode& arguments = *call.arguments;
  const std::string_view order = arguments.at(3).as_text();
  DumpTensor array = make(arguments.at(0), arguments.at(1), arguments.at(2), order == "F");
  if (order == "K") permute(array, arguments.at(4).as_dims());
  return array;
}

std::optional<Scalar> read_pickled_scalar(const PickleNode& node) {
  if (node.kind != Kind::call || !calls_numpy(node, "multiarray", "scalar")) return std::nullopt;
  const NumpyType type = read_type(node.arguments->at(0));
  const bool is_text = type.descr.starts_with("<U");
  if (!is_text && (!type.dtype || !is_real_number(*type.dtype))) return std::nullopt;
  const Bytes data = node.arguments->at(1).as_bytes().decode(nullptr);
  if (is_text) return convert_to_utf8(data.view, "UTF-32LE");
  if (std::ssize(data.view) != type.item_bytes) return std::nullopt;
  if (type.dtype == Dtype::boolean) return data.view.front() != '\0';
  return number_at(data.view, *type.dtype, type.byte_order);
}

}  // namespace strideguard::detail
