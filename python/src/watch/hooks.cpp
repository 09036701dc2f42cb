#include "hooks.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "extension_call.hpp"
#include "imports.hpp"
#include "seen_launch.hpp"

// The signatures are spelt out here, so that a build without CUDA or PyTorch has these hooks too.

namespace strideguard::python {
namespace {

constexpr int launched = 0;  ///< cudaSuccess and CUDA_SUCCESS.
constexpr std::size_t max_copies = 16;

struct Dim3 {
  unsigned x, y, z;
};

/// How both cudaLaunchConfig_t and CUlaunchConfig begin.
struct LaunchShape {
  Dim3 grid;
  Dim3 block;
};

template <class Function>
const void* address_of(Function* function) {
  return reinterpret_cast<const void*>(function);
}

struct RuntimeLaunch {
  using Signature = int(const void*, Dim3, Dim3, void**, std::size_t, void*);
  static int call(Signature* real, const void* from, const void* kernel, Dim3 grid, Dim3 block,
                  void** parameters, std::size_t shared_bytes, void* stream) {
    if (!admit({kernel, grid, block, parameters, from, address_of(real)})) return launched;
    return note_launched(real(kernel, grid, block, parameters, shared_bytes, stream));
  }
};

struct RuntimeLaunchEx {
  using Signature = int(const LaunchShape*, const void*, void**);
  static int call(Signature* real, const void* from, const LaunchShape* shape, const void* kernel,
                  void** parameters) {
    if (shape != nullptr &&
        !admit({kernel, shape->grid, shape->block, parameters, from, address_of(real)}))
      return launched;
    return note_launched(real(shape, kernel, parameters));
  }
};

/// `Extra` is the last parameter, which a cooperative launch lacks.
template <class... Extra>
struct DriverLaunch {
  using Signature = int(const void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, void*, void**, Extra...);
  static int call(Signature* real, const void* from, const void* kernel, unsigned grid_x,
                  unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z,
                  unsigned shared_bytes, void* stream, void** parameters, Extra... extra) {
    if (!admit({kernel, {grid_x, grid_y, grid_z}, {x, y, z}, parameters, from})) return launched;
    return note_launched(
        real(kernel, grid_x, grid_y, grid_z, x, y, z, shared_bytes, stream, parameters, extra...));
  }
};

struct DriverLaunchEx {
  using Signature = int(const LaunchShape*, const void*, void**, void**);
  static int call(Signature* real, const void* from, const LaunchShape* shape, const void* kernel,
                  void** parameters, void** extra) {
    if (shape != nullptr && !admit({kernel, shape->grid, shape->block, parameters, from}))
      return launched;
    return note_launched(real(shape, kernel, parameters, extra));
  }
};

/// cuGetProcAddress. Its first version has no `status`, and ignores the register that holds it.
struct DriverLookup {
  using Signature = int(const char*, void**, int, std::uint64_t, void*);
  static int call(Signature* real, const void*, const char* name, void** function, int version,
                  std::uint64_t flags, void* status) {
    const int result = real(name, function, version, flags, status);
    if (result != 0 || *function == nullptr) return result;
    if (void* hook = launch_hook(name, *function)) *function = hook;
    return result;
  }
};

struct Lookup {
  using Signature = void*(void*, const char*);
  [[gnu::always_inline]] static void* call(Signature* real, const void*, void* library,
                                           const char* name) {
    // RTLD_NEXT and RTLD_DEFAULT depend on who calls, so this has to be a tail call.
    if (!std::string_view(name).starts_with("cu")) return real(library, name);
    void* const function = real(library, name);
    void* const hook = function != nullptr ? launch_hook(name, function) : nullptr;
    return hook != nullptr ? hook : function;
  }
};

/// TensorBase::data_ptr<T>() and its kin.
struct DataPointer {
  using Signature = void*(const void*);
  [[gnu::noinline]] static void* call(Signature* real, const void*, const void* tensor) {
    void* const data = real(tensor);
    ExtensionCall::current().note_address_taken(tensor);
    return data;
  }
};

/// The same in the stable ABI, whose handle is the address of an at::Tensor.
struct StableDataPointer {
  using Signature = std::int32_t(const void*, void**);
  static std::int32_t call(Signature* real, const void*, const void* tensor, void** data) {
    const std::int32_t error = real(tensor, data);
    if (error == 0) ExtensionCall::current().note_address_taken(tensor);
    return error;
  }
};

/// An at::Tensor. Its destructor has it returned through memory, as the real one is.
struct ReturnedTensor {
  ~ReturnedTensor() {}
  void* impl;
};

/// at::empty_like(), at::t() and their kin. Each has up to eight parameters that are passed as
/// integers, and ignores the words that follow its own.
struct MadeTensor {
  using Word = std::uintptr_t;
  using Signature = ReturnedTensor(Word, Word, Word, Word, Word, Word, Word, Word);
  static ReturnedTensor call(Signature* real, const void*, Word a, Word b, Word c, Word d, Word e,
                             Word f, Word g, Word h) {
    ReturnedTensor made = real(a, b, c, d, e, f, g, h);
    ExtensionCall::current().note_made(&made);
    return made;
  }
};

template <class Hook>
void* hook_for(void* function) {
  return Hooks<Hook, max_copies>::for_function(function);
}

}  // namespace

void* launch_hook(std::string_view name, void* function) {
  // A function has a twin for the per-thread default stream.
  for (const std::string_view suffix : {"_ptsz", "_v2"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  if (name == "__cudaLaunchKernel" || name == "cudaLaunchKernel" ||
      name == "cudaLaunchCooperativeKernel")
    return hook_for<RuntimeLaunch>(function);
  if (name == "cudaLaunchKernelExC") return hook_for<RuntimeLaunchEx>(function);
  if (name == "cuLaunchKernel") return hook_for<DriverLaunch<void**>>(function);
  if (name == "cuLaunchCooperativeKernel") return hook_for<DriverLaunch<>>(function);
  if (name == "cuLaunchKernelEx") return hook_for<DriverLaunchEx>(function);
  if (name == "cuGetProcAddress" || name == "cudaGetDriverEntryPointByVersion")
    return hook_for<DriverLookup>(function);
  return nullptr;
}

void* lookup_hook(std::string_view name, void* function) {
  return name == "dlsym" ? hook_for<Lookup>(function) : nullptr;
}

void* tensor_hook(std::string_view name, void* function) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes,
                               [&](std::string_view each) { return name.starts_with(each); });
  };
  if (starts_with_any({"_ZNK2at10TensorBase8data_ptrI", "_ZNK2at10TensorBase14const_data_ptrI",
                       "_ZNK2at10TensorBase16mutable_data_ptrI"}))
    return Hooks<DataPointer, 192>::for_function(function);
  if (name == "aoti_torch_get_data_ptr" || name == "torch_get_const_data_ptr" ||
      name == "torch_get_mutable_data_ptr")
    return hook_for<StableDataPointer>(function);
  // These are the operators that keep or change the order of a tensor's axes.
  for (const std::string_view each :
       {"empty_like", "zeros_like", "ones_like", "full_like", "clone", "to_dtype",
        "to_dtype_layout", "t", "transpose_int", "permute"}) {
    if (name.starts_with("_ZN2at4_ops") &&
        name.starts_with(detail::concat("_ZN2at4_ops", each.size(), each, "4callE")))
      return Hooks<MadeTensor, 2 * max_copies>::for_function(function);
  }
  return nullptr;
}

}  // namespace strideguard::python
