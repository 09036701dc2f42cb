#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstring>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/driver.hpp>
#include <strideguard/detail/text.hpp>

#include "library.hpp"

// NVRTC is opened at its first use, so that a program which compiles nothing does not need it.

namespace strideguard::detail {
namespace {

void* open_nvrtc() {
  const std::string name = concat("libnvrtc.so.", runtime_version() / 1000);
  for (const std::string& path : {name, concat(STRIDEGUARD_TOOLKIT_LIBRARIES, "/", name)}) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  throw Error(
      concat("cannot open ", name, "; add the CUDA Toolkit's libraries to LD_LIBRARY_PATH"));
}

template <class Pointer>
Pointer nvrtc_function(const char* name) {
  static void* const library = open_nvrtc();
  void* address = dlsym(library, name);
  if (address == nullptr) throw Error(concat("NVRTC has no ", name));
  return reinterpret_cast<Pointer>(address);
}

#define NVRTC(name) nvrtc_function<decltype(&(name))>(#name)

void check_nvrtc(nvrtcResult status) {
  if (status == NVRTC_SUCCESS) return;
  throw Error(concat("NVRTC failed: ", NVRTC(nvrtcGetErrorString)(status)));
}

/// One of the results that NVRTC gives as a size and then the bytes.
std::string fetch(nvrtcProgram program, nvrtcResult (*size_of)(nvrtcProgram, std::size_t*),
                  nvrtcResult (*bytes_of)(nvrtcProgram, char*)) {
  std::size_t size = 0;
  check_nvrtc(size_of(program, &size));
  std::string bytes(size, '\0');
  if (size > 0) check_nvrtc(bytes_of(program, bytes.data()));
  return bytes;
}

std::string current_architecture() {
  std::string flag = "-arch=sm_";
  for (const cudaDeviceAttr part :
       {cudaDevAttrComputeCapabilityMajor, cudaDevAttrComputeCapabilityMinor}) {
    int digits = 0;
    check_cuda(cudaDeviceGetAttribute(&digits, part, current_gpu().index),
               "looking up the GPU's architecture");
    flag += concat(digits);
  }
  return flag;
}

std::vector<std::string> complete_flags(std::vector<std::string> flags) {
  const auto names_architecture = [](const std::string& flag) {
    return flag.starts_with("-arch") || flag.starts_with("--gpu-architecture");
  };
  if (std::ranges::none_of(flags, names_architecture)) flags.push_back(current_architecture());
  flags.emplace_back("-I" STRIDEGUARD_TOOLKIT_HEADERS);
  flags.emplace_back("-I" STRIDEGUARD_TOOLKIT_HEADERS "/cccl");
  return flags;
}

}  // namespace

Image compile(std::string_view source, const CompileOptions& options) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  const std::vector<std::string> flags = complete_flags(options.flags);
  std::vector<const char*> words(flags.size());
  std::ranges::transform(flags, words.begin(), &std::string::c_str);

  nvrtcProgram program = nullptr;
  const auto destroy = NVRTC(nvrtcDestroyProgram);
  check_nvrtc(NVRTC(nvrtcCreateProgram)(&program, std::string(source).c_str(),
                                        options.file_name.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> destroyer(&program, destroy);
  for (const std::string& instance : options.instances) {
    check_nvrtc(NVRTC(nvrtcAddNameExpression)(program, instance.c_str()));
  }
  const nvrtcResult status =
      NVRTC(nvrtcCompileProgram)(program, static_cast<int>(words.size()), words.data());
  if (status != NVRTC_SUCCESS) {
    std::string log = fetch(program, NVRTC(nvrtcGetProgramLogSize), NVRTC(nvrtcGetProgramLog));
    log.resize(std::strlen(log.c_str()));
    throw compile_error(options.file_name, log.empty() ? NVRTC(nvrtcGetErrorString)(status) : log);
  }

  // A virtual architecture gives no cubin.
  Image image{fetch(program, NVRTC(nvrtcGetCUBINSize), NVRTC(nvrtcGetCUBIN))};
  image.ptx = fetch(program, NVRTC(nvrtcGetPTXSize), NVRTC(nvrtcGetPTX)).c_str();
  if (image.bytes.empty()) image.bytes = image.ptx;
  for (const std::string& instance : options.instances) {
    const char* symbol = nullptr;
    check_nvrtc(NVRTC(nvrtcGetLoweredName)(program, instance.c_str(), &symbol));
    image.symbols[instance] = symbol;
  }
  return image;
}

}  // namespace strideguard::detail
