#include <algorithm>
#include <array>

#include <strideguard/copy.hpp>
#include <strideguard/detail/driver.hpp>

#include "gpus.hpp"
#include "libtorch.hpp"
#include "sums.hpp"
#include "torch.hpp"

// The usual copy or reduction of PyTorch's tensors, in one native call: on small ones, the Python
// around a kernel would cost more than its launch. Anything else is left to _arrays/eager.py.

namespace strideguard::python {
namespace {

/// PyTorch's own functions. They are never released, since that would outlive the interpreter.
struct TorchRuntime {
  nb::handle module;
  nb::handle is_grad_enabled;
  nb::handle empty_on_host;
  nb::handle empty_on_gpu;
  nb::handle current_gpu;
  nb::handle current_stream;
  std::array<nb::handle, dtype_table.size()> dtypes{};
  /// PyTorch's code for each dtype, once a tensor has been made of it.
  std::array<std::optional<std::int32_t>, dtype_table.size()> codes{};

  nb::handle dtype_object(Dtype dtype) {
    nb::handle& known = dtypes[static_cast<std::size_t>(dtype)];
    if (!known.is_valid()) known = nb::getattr(module, nb::cast(to_string(dtype))).release();
    return known;
  }
};

std::optional<TorchRuntime> torch_runtime;

/// Turns the native copy and reduction on. Each `empty` takes a shape, strides and a dtype.
void use_torch_runtime(nb::object module, nb::object empty_on_host, nb::object empty_on_gpu,
                       nb::object current_gpu, nb::object current_stream) {
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  torch_runtime = {.module = module.release(),
                   .is_grad_enabled = is_grad_enabled.release(),
                   .empty_on_host = empty_on_host.release(),
                   .empty_on_gpu = empty_on_gpu.release(),
                   .current_gpu = current_gpu.release(),
                   .current_stream = current_stream.release()};
}

bool is_true(const nb::object& value) { return static_cast<bool>(nb::bool_(value)); }

/// True proves that Python's Torch.is_followed() is false. False may only mean "unusual".
bool are_plain_and_unfollowed(std::initializer_list<nb::handle> objects) {
  if (!std::ranges::all_of(objects, at_tensor_of) || may_torch_be_recording()) return false;
  return std::ranges::none_of(objects, requires_grad) || !is_true(torch_runtime->is_grad_enabled());
}

/// Nothing unless a kernel can read it as it is.
std::optional<TorchTensor> read_operand(nb::handle object) {
  const std::optional<TorchTensor> tensor = read_tensor(object);
  return tensor && !tensor->is_neg ? tensor : std::nullopt;
}

/// A contiguous tensor on the host or the current GPU, from PyTorch's allocator.
HeldView empty(const Dims& shape, Dtype dtype, Device device) {
  nb::object tensor = torch_empty(shape, contiguous_strides(shape), dtype, device);
  return {View(read_tensor(tensor).value()), std::move(tensor)};
}

/// It holds its memory until the call is over, and must be destroyed with the GIL held.
class ScratchTensors final : public Allocator {
 public:
  void* allocate(std::int64_t bytes, Device device, Stream) override {
    const nb::gil_scoped_acquire gil;
    const std::int64_t slack = device == Device::host() ? alignment : 0;  // A GPU's comes aligned.
    const View& block = blocks_.emplace_back(empty({bytes + slack}, Dtype::uint8, device)).view;
    return static_cast<std::byte*>(block.data()) + -block.address() % alignment;
  }
  void deallocate(void*, std::int64_t, Device, Stream) noexcept override {}
  bool is_capture_safe() const override { return true; }

 private:
  std::vector<HeldView> blocks_;
};

/// None unless it is a plain tensor that PyTorch need not follow, on the host or the current GPU.
nb::object contiguous(nb::handle x) {
  if (!are_plain_and_unfollowed({x})) return nb::none();
  const std::optional<TorchTensor> tensor = read_operand(x);
  if (!tensor) return nb::none();
  const View source(*tensor);
  if (source.is_contiguous() && !source.is_conj()) return nb::borrow(x);
  const std::optional<Stream> stream = torch_stream(source.device());
  if (!stream) return nb::none();
  const HeldView result = empty(source.shape(), source.dtype(), source.device());
  {
    const nb::gil_scoped_release others_may_run;
    copy(result.view, source, *stream);
  }
  return result.owner;
}

/// A list of the values, and the bounds if they are wanted. None unless all are such tensors.
nb::object reduce(const nb::tuple& arrays, const std::optional<Sizes>& axes,
                  std::string_view method, std::optional<std::string_view> dtype, bool keepdims,
                  bool with_bound) {
  const bool is_dot = arrays.size() == 2;
  const nb::handle first = arrays[0];
  const nb::handle last = arrays[is_dot ? 1 : 0];
  if (!are_plain_and_unfollowed({first, last})) return nb::none();
  const std::optional<TorchTensor> x = read_operand(first);
  const std::optional<TorchTensor> y = is_dot ? read_operand(last) : x;
  if (!x || !y) return nb::none();
  ExactSums exact{View(*x), is_dot ? std::optional<View>(*y) : std::nullopt,
                  axes ? ReducedAxes(*axes) : ReducedAxes()};
  const Device device = exact.x.device();
  const std::optional<Stream> stream = torch_stream(device);
  if (!stream) return nb::none();
  exact.stream = *stream;

  const detail::SumShape checked = detail::shape_of(exact);
  const Dims shape = keepdims ? shape_with_kept_axes(exact, checked.shape) : checked.shape;
  HeldView values =
      empty(shape, detail::require_reducible(dtype ? dtype_named(*dtype) : checked.dtype), device);
  Results results{std::move(values.view)};
  nb::list tensors;
  tensors.append(values.owner);
  if (with_bound) {
    HeldView bounds = empty(shape, Dtype::float64, device);
    results.bounds = std::move(bounds.view);
    tensors.append(bounds.owner);
  }
  ScratchTensors scratch;
  reduce_into(results, exact, method, scratch);
  return tensors;
}

}  // namespace

std::optional<Stream> torch_stream(Device device) {
  if (!torch_runtime) return std::nullopt;
  if (device == Device::host()) return Stream{};
  if (!has_own_kernels(device) || torch_runtime->empty_on_gpu.is_none() ||
      torch_runtime->current_gpu.is_none() || torch_runtime->current_stream.is_none()) {
    return std::nullopt;
  }
  // PyTorch may put off telling CUDA of a change, so both are asked.
  if (device != current_gpu() ||
      (!detail::has_one_gpu() && device.index != nb::cast<int>(torch_runtime->current_gpu()))) {
    return std::nullopt;
  }
  if (const std::optional<Stream> stream = current_stream(device.index)) return stream;
  return stream_of(nb::cast<std::uintptr_t>(torch_runtime->current_stream(device.index)));
}

nb::object torch_empty(const Dims& shape, const Dims& strides, Dtype dtype, Device device) {
  const bool is_host = device == Device::host();
  std::optional<std::int32_t>& code = torch_runtime->codes[static_cast<std::size_t>(dtype)];
  if (!is_host && code) {
    if (nb::object made = empty_on_gpu(shape, strides, *code)) return made;
  }
  const nb::handle make = is_host ? torch_runtime->empty_on_host : torch_runtime->empty_on_gpu;
  nb::object made = make(to_python(shape), to_python(strides), torch_runtime->dtype_object(dtype));
  if (!code && at_tensor_of(made) != nullptr) code = dtype_code_of(made);
  return made;
}

void bind_torch_operations(nb::module_& module) {
  using nb::arg;
  module.def("use_torch_runtime", use_torch_runtime, arg("torch"), arg("empty_on_host"),
             arg("empty_on_gpu").none(), arg("current_gpu").none(), arg("current_stream").none());
  module.def("torch_contiguous", contiguous, arg().none(),
             nb::sig("def torch_contiguous(x: object, /) -> typing.Any"));
  module.def("torch_reduce", reduce, arg(), arg().none(), arg(), arg().none(), arg(), arg(),
             nb::sig("def torch_reduce(*arrays_and_options: object) -> list[typing.Any] | None"));
}

}  // namespace strideguard::python
