#include "libtorch.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <memory>

#include "torch.hpp"

namespace strideguard::python {
namespace {

/// An at::Tensor. Its destructor makes a function return it in memory, as that class's does.
struct Tensor {
  Tensor() = default;
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;
  ~Tensor() {}  // NOLINT(modernize-use-equals-default): it must not be trivial.

  void* implementation = nullptr;
};

/// A c10::IntArrayRef.
struct Integers {
  const std::int64_t* data;
  std::size_t size;
};

/// A std::optional<c10::Device> that names the current GPU.
struct CurrentDevice {
  std::int8_t type = 1;
  std::int8_t index = -1;
  bool has_value = true;
};

using DispatchKey = std::uint16_t;

/// The Python objects are never released, since that would outlive the interpreter.
struct Libtorch {
  std::vector<DispatchKey> recording_keys;
  DispatchKey view_tracking = 0;
  nb::handle count_modes;
  nb::handle forward_ad;
  nb::handle context_type;

  bool (*is_included)(DispatchKey) = nullptr;
  bool (*is_excluded)(DispatchKey) = nullptr;
  void (*set_excluded)(DispatchKey, bool) = nullptr;
  bool (*is_inference_mode)() = nullptr;
  bool (*is_grad_enabled)() = nullptr;
  void (*set_grad_enabled)(bool) = nullptr;
  bool (*requires_grad)(const void* implementation) = nullptr;
  bool (*is_inference)(const void* tensor) = nullptr;
  std::int64_t (*version)(const void* tensor) = nullptr;
  void (*bump_version)(const void* tensor) = nullptr;
  Tensor (*alias)(const void* tensor) = nullptr;
  void (*set_data)(const void* tensor, const void* values) = nullptr;
  Tensor (*empty_on_gpu)(Integers, Integers, std::int8_t dtype, CurrentDevice) = nullptr;
  std::int32_t (*current_stream)(std::int32_t ordinal, Stream* out) = nullptr;  ///< 0 if it did.
  PyObject* (*wrap)(const void* tensor) = nullptr;
  std::int32_t (*release)(void* tensor) = nullptr;
};

std::optional<Libtorch> libtorch;

/// Returns whether this PyTorch has all the functions. A recorder turns one of the keys on.
bool use_libtorch(std::vector<DispatchKey> recording_keys, DispatchKey view_tracking,
                  nb::object count_modes, nb::object forward_ad, nb::object context_type) {
  Libtorch found{.recording_keys = std::move(recording_keys),
                 .view_tracking = view_tracking,
                 .count_modes = count_modes.release(),
                 .forward_ad = forward_ad.release(),
                 .context_type = context_type.release()};
  // A look-up in this library also searches those that it needs, which are libtorch and libc10.
  void* const library = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [&](const char* name, auto& function) {
    return look_up(library, name, function);
  };
  if (library != nullptr &&
      find("_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE", found.is_included) &&
      find("_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE", found.is_excluded) &&
      find("_ZN3c104impl29tls_set_dispatch_key_excludedENS_11DispatchKeyEb", found.set_excluded) &&
      find("_ZN3c1013InferenceMode10is_enabledEv", found.is_inference_mode) &&
      find("_ZN3c108GradMode10is_enabledEv", found.is_grad_enabled) &&
      find("_ZN3c108GradMode11set_enabledEb", found.set_grad_enabled) &&
      find("_ZNK3c1010TensorImpl13requires_gradEv", found.requires_grad) &&
      find("_ZN2at6native12is_inferenceERKNS_6TensorE", found.is_inference) &&
      find("_ZNK2at10TensorBase8_versionEv", found.version) &&
      find("_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE", found.bump_version) &&
      find("_ZN2at4_ops5alias4callERKNS_6TensorE", found.alias) &&
      find("_ZNK2at10TensorBase8set_dataERKS0_", found.set_data) &&
      find("_Z16THPVariable_WrapRKN2at10TensorBaseE", found.wrap) &&
      find("aoti_torch_delete_tensor_object", found.release)) {
    find(
        "_ZN2at6detail18empty_strided_cudaEN3c108ArrayRefIlEES3_NS1_10ScalarTypeESt8optionalINS1_"
        "6DeviceEE",
        found.empty_on_gpu);
    find("aoti_torch_get_current_cuda_stream", found.current_stream);
    libtorch = std::move(found);
  }
  return libtorch.has_value();
}

/// While it lasts, autograd records operations, and takes none for a view.
class RecordingWithoutViews {
 public:
  RecordingWithoutViews() { set(true, true); }
  RecordingWithoutViews(const RecordingWithoutViews&) = delete;
  RecordingWithoutViews& operator=(const RecordingWithoutViews&) = delete;
  ~RecordingWithoutViews() { set(was_enabled_, was_excluded_); }

 private:
  static void set(bool is_enabled, bool is_excluded) {
    libtorch->set_grad_enabled(is_enabled);
    libtorch->set_excluded(libtorch->view_tracking, is_excluded);
  }

  bool was_enabled_ = libtorch->is_grad_enabled();
  bool was_excluded_ = libtorch->is_excluded(libtorch->view_tracking);
};

}  // namespace

bool may_torch_be_recording() {
  static const Identifier current_level("_current_level");
  return !libtorch || std::ranges::any_of(libtorch->recording_keys, libtorch->is_included) ||
         nb::cast<int>(libtorch->count_modes()) > 0 ||
         nb::cast<int>(current_level.of(libtorch->forward_ad)) >= 0;
}

bool requires_grad(nb::handle tensor) { return libtorch->requires_grad(implementation_of(tensor)); }

bool is_inference(nb::handle tensor) { return libtorch->is_inference(inner_of(tensor)); }

bool is_inference_mode() { return libtorch->is_inference_mode(); }

std::int64_t version_of(nb::handle tensor) {
  return is_inference(tensor) ? 0 : libtorch->version(inner_of(tensor));
}

void count_write(nb::handle tensor) {
  if (!is_inference(tensor)) libtorch->bump_version(inner_of(tensor));
}

nb::object linked(nb::handle original, nb::handle values) {
  const RecordingWithoutViews recording;
  const HeldTensor alias(new Tensor(libtorch->alias(inner_of(original))), libtorch->release);
  libtorch->set_data(alias.get(), inner_of(values));
  return result_of(libtorch->wrap(alias.get()));
}

nb::object empty_on_gpu(const Dims& shape, const Dims& strides, std::int32_t dtype_code) try {
  if (!libtorch || libtorch->empty_on_gpu == nullptr) return {};
  const auto integers = [](const Dims& each) { return Integers{each.begin(), each.size()}; };
  const HeldTensor made(
      new Tensor(libtorch->empty_on_gpu(integers(shape), integers(strides),
                                        static_cast<std::int8_t>(dtype_code), {})),
      libtorch->release);
  return result_of(libtorch->wrap(made.get()));
} catch (const std::exception&) {
  return {};
}

std::optional<Stream> current_stream(int ordinal) {
  Stream stream = nullptr;
  const bool can_ask = libtorch && libtorch->current_stream != nullptr;
  if (!can_ask || libtorch->current_stream(ordinal, &stream) != 0) return std::nullopt;
  return stream;
}

bool is_function_context(nb::handle value) {
  return PyType_IsSubtype(Py_TYPE(value.ptr()),
                          reinterpret_cast<PyTypeObject*>(libtorch->context_type.ptr())) != 0;
}

void bind_libtorch(nb::module_& module) {
  using nb::arg;
  module.def("use_libtorch", use_libtorch, arg("recording_keys"), arg("view_tracking"),
             arg("count_modes"), arg("forward_ad"), arg("context_type"));
  module.def("may_torch_be_recording", may_torch_be_recording);
}

}  // namespace strideguard::python
