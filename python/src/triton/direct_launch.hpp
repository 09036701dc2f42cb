#pragma once

#include <memory_resource>

#include "../signature.hpp"
#include "call_key.hpp"
#include "runtime.hpp"

// A *direct launch* starts a compiled kernel without Triton's JITFunction.run, most of whose time
// goes into binding the arguments and spelling out the key of its cache.
//
// Nothing here chooses code. The first call of each kind goes through Triton, and the signature
// remembers the key under which Triton found the kernel. A later call of that kind looks the key up
// in Triton's own cache, so it sees at once if that is cleared or changed. It then does what is
// left of JITFunction.run: it checks the globals, calls a grid function, and launches on the
// current stream. The usual kernel goes straight to CUDA's driver (plain_launch.hpp). Any other,
// and any launch while a launch hook is set, goes to the kernel's own launcher.
//
// Whatever else JITFunction.run would have to do is left to it: to call a pre-run hook, to compile,
// or to raise an error.

namespace strideguard::python {

class DirectLaunch {
 public:
  /// Whether `run` is Triton's own JITFunction.run, bound to this kernel.
  static bool stands_in_for(const Callable& run, nb::handle kernel);

  /// Reads a call of such a `run`. All that it is given must outlive it.
  DirectLaunch(Signature& signature, nb::handle kernel, const nb::tuple& args,
               const nb::dict& kwargs, std::pmr::memory_resource* memory);

  /// Launches the kernel, and returns it. If the call is to go through Triton, the result is not
  /// valid and nothing has been done.
  nb::object start(nb::handle grid);
  /// Takes note of what Triton has returned for the call.
  void learn(nb::handle result);

 private:
  bool read(CallKey& key);
  bool read_state(CallKey& key);
  bool read_call(CallKey& key);
  bool has_same_globals() const;
  nb::object find_compiled();
  nb::object call_grid(nb::handle grid);
  nb::object call_with_values(nb::handle function, std::initializer_list<nb::handle> first) const;

  Signature& signature_;
  nb::handle kernel_;
  const nb::tuple& args_;
  const nb::dict& kwargs_;
  std::pmr::vector<nb::object> values_;  ///< For each parameter.
  nb::object driver_;
  nb::object device_;
  nb::object device_cache_;  ///< Triton's tuple of what it keeps for the kernel on that device.
  CallKey key_;
  std::shared_ptr<const DirectEntry> entry_;
  bool may_learn_ = false;
};

}  // namespace strideguard::python
