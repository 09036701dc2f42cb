#include <unordered_map>
#include <utility>

#include <strideguard/detail/process_state.hpp>

#include "extension_call.hpp"
#include "imports.hpp"
#include "observer.hpp"
#include "seen_launch.hpp"

// A short way round the Python kernel that wraps an extension's operator. That kernel turns each
// argument into a Python object and back, which costs more than all the judging. It is needed to
// raise a refusal, to make copies and to repeat a call. While none of those can happen, the
// dispatcher's call goes straight to the extension, with its tensors noted on the way.
//
// PyTorch has no stable interface for this, so the structs below mirror its own. They serve only
// the versions that _sources/extensions/functions.py names.

namespace strideguard::python {
namespace {

/// A c10::IValue. If it holds a tensor, its payload is the at::Tensor.
struct BoxedValue {
  static constexpr std::uint32_t tensor_tag = 1;

  std::uintptr_t payload;
  std::uint32_t tag;
};

/// A std::vector of those, whose last ones are the operator's arguments.
struct BoxedStack {
  const BoxedValue* begin;
  const BoxedValue* end;
};

/// A c10::BoxedKernel, with which a KernelFunction and a SafeKernelFunction begin.
struct BoxedKernel {
  void* functor;
  void (*function)(void* functor, const void* handle, std::uint64_t keys, BoxedStack* stack);
};

/// How a torch::CppFunction begins.
struct RegisteredFunction {
  std::optional<std::uint16_t> dispatch_key;
  BoxedKernel kernel;
};

/// How an object of a class of pybind11's begins.
struct BoundObject {
  PyObject head;
  const BoxedKernel* value;
};

struct Operator {
  BoxedKernel original;
  BoxedKernel in_python;
  std::vector<std::string> names;
};

/// By the functor of the Python kernel. They are never destroyed.
constinit detail::ProcessState<std::unordered_map<void*, const Operator*>> operators;
constinit std::atomic<bool> has_linked_launcher = false;

[[gnu::hot]] void call_operator(void* functor, const void* handle, std::uint64_t keys,
                                BoxedStack* stack) {
  const Operator& called = *operators->at(functor);
  if (watch_has_policy() || has_observer() || has_linked_launcher)
    return called.in_python.function(functor, handle, keys, stack);
  // A kernel may move a tensor off the stack and drop it, so each is held until the call ends.
  std::array<std::byte, 256> bytes;
  std::pmr::monotonic_buffer_resource memory(bytes.data(), bytes.size());
  std::pmr::vector<HeldTensor> held(&memory);
  held.reserve(called.names.size());
  ExtensionCall call(false);
  const BoxedValue* value = stack->end - called.names.size();
  for (const std::string& name : called.names) {
    if (value->tag == BoxedValue::tensor_tag) {
      if (const void* tensor = held.emplace_back(hold_tensor(&value->payload)).get())
        call.add_argument(tensor, name);
    }
    ++value;
  }
  called.original.function(called.original.functor, handle, keys, stack);
}

/// The operator whose Python kernel this thread is about to register.
thread_local Operator* being_registered = nullptr;

/// torch::Library::_impl(), as PyTorch's Python bindings call it.
struct Registration {
  using Signature = void*(void*, const char*, RegisteredFunction*, int);
  static void* call(Signature* real, const void* from, void* library, const char* name,
                    RegisteredFunction* function, int mode) {
    Operator* const wrapped = std::exchange(being_registered, nullptr);
    BoxedKernel& kernel = function->kernel;
    if (wrapped != nullptr &&
        library_at(reinterpret_cast<const void*>(kernel.function)) == library_at(from)) {
      wrapped->in_python = kernel;
      operators->insert_or_assign(kernel.functor, new Operator(*wrapped));
      kernel.function = call_operator;
    }
    return real(library, name, function, mode);
  }
};

void hook_registration() {
  for (const std::string& path : loaded_libraries()) {
    if (!path.ends_with("/libtorch_python.so")) continue;
    replace_imports(path, [](std::string_view name, void* function) {
      const bool is_impl =
          name == "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE";
      return is_impl ? Hooks<Registration, 1>::for_function(function) : nullptr;
    });
  }
}

/// `original` is the SafeKernelFunction of the extension's kernel, which the caller keeps alive.
/// `register_wrapper` registers the Python kernel. No argument may have tensors inside it.
void register_with_shortcut(nb::handle original, std::vector<std::string> names,
                            nb::handle register_wrapper) {
  static bool is_hooked = false;  // Python's lock guards it.
  if (!std::exchange(is_hooked, true)) hook_registration();
  Operator wrapped{.original = *reinterpret_cast<const BoundObject*>(original.ptr())->value,
                   .in_python = {},
                   .names = std::move(names)};
  const bool is_code = !library_at(reinterpret_cast<void*>(wrapped.original.function)).empty();
  being_registered = is_code ? &wrapped : nullptr;
  PyObject* const result = PyObject_CallNoArgs(register_wrapper.ptr());
  being_registered = nullptr;
  result_of(result);
}

}  // namespace

void bind_operators(nb::module_& module) {
  module.def("register_with_shortcut", register_with_shortcut);
  module.def("note_linked_launcher", [] { has_linked_launcher = true; });
}

}  // namespace strideguard::python
