#include <memory>

#include <strideguard/buffer.hpp>
#include <strideguard/detail/text.hpp>

#include "gpus.hpp"

namespace strideguard::python {
namespace {

/// A storage: its address, and its size in bytes.
using Span = std::pair<std::uintptr_t, std::int64_t>;

void construct_view(HeldView* self, std::uintptr_t address, std::string_view dtype,
                    const Sizes& shape, const Sizes& strides, int device,
                    std::optional<Span> storage, bool read_only, bool conj, bool neg,
                    nb::handle owner) {
  View view(reinterpret_cast<void*>(address), dtype_named(dtype), shape, strides,
            device_of(device));
  if (storage) view = view.within({reinterpret_cast<void*>(storage->first), storage->second});
  if (read_only) view = view.as_read_only();
  if (conj) view = view.conjugated();
  if (neg) view = view.negated();
  new (self) HeldView{std::move(view), nb::borrow(owner)};
}

/// A buffer is freed in the order of its own GPU's default stream, whichever GPU is current by
/// then.
void release(void* held) noexcept {
  std::optional<CurrentGpu> its_gpu;
  const std::unique_ptr<Buffer> buffer(static_cast<Buffer*>(held));
  try {
    its_gpu.emplace(buffer->device());
  } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): the next call reports it.
  }
}

HeldView allocate(std::int64_t bytes, int device) {
  auto buffer = std::make_unique<Buffer>(bytes, device_of(device));
  View view = buffer->view(Dtype::uint8, {bytes});
  return {std::move(view), nb::capsule(buffer.release(), release)};
}

}  // namespace

Dtype dtype_named(std::string_view name) {
  if (const std::optional<Dtype> dtype = parse_dtype(name)) return *dtype;
  throw InvalidArgument(detail::concat("no dtype is called ", detail::excerpt(name)));
}

nb::tuple to_python(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(dims)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    fill_tuple(tuple, axis, nb::cast(dims[axis]));
  }
  return tuple;
}

void bind_views(nb::module_& module) {
  using nb::arg;
  using Self = const HeldView&;
  module.attr("HOST") = host_number;
  module.attr("MANAGED") = managed_number;
  nb::class_<HeldView>(module, "View")
      .def("__init__", construct_view, arg("address"), arg("dtype"), arg("shape"), arg("strides"),
           arg("device"), nb::kw_only(), arg("storage") = nb::none(), arg("read_only") = false,
           arg("conj") = false, arg("neg") = false, arg("owner") = nb::none())
      .def_prop_ro("address", [](Self self) { return self.view.address(); })
      .def_prop_ro("dtype", [](Self self) { return to_string(self.view.dtype()); })
      .def_prop_ro("itemsize", [](Self self) { return self.view.element_size(); })
      .def_prop_ro("shape", [](Self self) { return to_python(self.view.shape()); })
      .def_prop_ro("strides", [](Self self) { return to_python(self.view.strides()); })
      .def_prop_ro("device", [](Self self) { return number_of(self.view.device()); })
      .def_prop_ro("is_contiguous", [](Self self) { return self.view.is_contiguous(); })
      .def_prop_ro("is_in_bounds", [](Self self) { return self.view.is_in_bounds(); })
      .def_prop_ro("needs_copy", [](Self self) { return needs_copy(self.view); })
      .def_prop_ro("is_lazy", [](Self self) { return self.view.is_conj() || self.view.is_neg(); })
      .def_prop_ro("place",
                   [](Self self) {
                     const View& view = self.view;
                     return nb::make_tuple(view.address(), to_string(view.dtype()),
                                           to_python(view.shape()), to_python(view.strides()),
                                           view.is_conj(), view.is_neg());
                   })
      .def_prop_ro("storage",
                   [](Self self) -> std::optional<Span> {
                     const std::optional<Storage>& own = self.view.storage();
                     if (!own) return std::nullopt;
                     return Span(reinterpret_cast<std::uintptr_t>(own->begin), own->bytes);
                   })
      .def("as_strided",
           [](Self self, const Sizes& shape, const Sizes& strides) {
             return HeldView{self.view.as_strided(shape, strides), self.owner};
           })
      .def("__repr__", [](Self self) { return to_string(self.view); });
  module.def("allocate", allocate);
  module.def("itemsize", [](std::string_view dtype) { return info(dtype_named(dtype)).size; });
  module.def("contiguous_strides",
             [](const Sizes& shape) { return to_python(contiguous_strides(shape)); });
}

}  // namespace strideguard::python
