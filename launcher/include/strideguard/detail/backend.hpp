#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/copy.hpp>
#include <strideguard/detail/copy_changes.hpp>
#include <strideguard/launch_config.hpp>
#include <strideguard/validate.hpp>

// Where the typed front of the launcher ends and the one compiled routine begins.

namespace strideguard::detail {

class Backend;
class Code;
struct Stage;

/// A kernel without its type.
struct Function {
  const Backend* backend = nullptr;
  const void* address = nullptr;
  /// Calls a host function, given the address of each parameter's value.
  void (*call)(const void* address, void** values) = nullptr;
  std::string_view name{};  ///< If empty, the backend is asked.
};

/// What one function can be launched with on one device, within the limits of every GPU.
struct LaunchLimits {
  std::int64_t threads = 1024;
  std::int64_t shared_bytes = INT32_MAX;  ///< Dynamic, with the opt-in.
  std::int64_t cluster_blocks = 16;
  Extents fixed_cluster{0, 0, 0};  ///< The one that it was compiled for, if any.
  bool needs_cluster = false;
  /// If it was compiled for one block, which a launch may then leave out: its threads.
  std::int64_t fixed_threads = 0;
  /// With `fixed_threads`: the blocks that one step of the grid's x stands for.
  std::int64_t blocks_per_program = 1;
};

inline constexpr LaunchLimits of_every_gpu;

/// How messages spell what the user can do, in the language that the kernel is launched from.
struct Wording {
  std::string_view copy_policy = "Policy::copy";
  std::string_view declarations = "a Kernel";
  std::string_view scaled_stride = "stride_of().scale(";
  std::string_view mark_as_input = "make the parameter const";
  /// For a kernel that can be given no declarations, what to advise in their place.
  std::string_view instead_of_declaring{};
  /// What to advise if copies could help, but cannot be made at the launch.
  std::string_view instead_of_repairing{};
  std::string_view launch = "launch";  ///< What is refused or repaired.
};

inline constexpr Wording cpp_wording;

/// The addresses of a call's values. The two differ only where a list has several members.
struct Values {
  void** by_argument;   ///< Strides, sizes and the pointers of copies are stored here.
  void** by_parameter;  ///< What the function is handed.
  /// The tensors that pointers inside the values may be of, up to a null one. It may be null
  /// itself.
  const View* const* held = nullptr;
};

/// Where the code of a function is.
struct CodeSource {
  std::string symbol;
  int architecture = 0;  ///< The virtual one that it was compiled for, such as 90.
  /// PTX or a fatbin, for a function that was loaded at run time.
  std::shared_ptr<const std::string> image{};
  std::string file{};  ///< Or else the program or library that it is part of.
};

/// What packed() makes of a kernel's arguments before the kernel gets them.
class Packing {
 public:
  virtual const Function& kernel() const = 0;
  virtual std::size_t arity() const = 0;  ///< Of the kernel.
  /// Calls `use` with the addresses of the kernel's own values.
  virtual void pack(void** values, const std::function<void(void**)>& use) const = 0;

 protected:
  ~Packing() = default;
};

/// A source of kernels: where they run, and how. It decides nothing.
class Backend {
 public:
  /// The whole of a launch, in terms of the steps below. An override only takes them faster.
  virtual void launch(const Function& function, const Call& call, const LaunchConfig& config,
                      Values values) const;

  virtual Device device() const = 0;
  virtual const LaunchLimits& limits(const Function&, Device) const { return of_every_gpu; }
  virtual void run(const Function& function, Device device, const LaunchConfig& config,
                   void** values) const = 0;
  virtual std::string name_of(const Function& function) const = 0;

  virtual bool is_capturing(Stream) const { return false; }
  /// A copy into or out of staging, converting if the dtypes differ.
  virtual void copy(Device device, const View& destination, const View& source,
                    Stream stream) const {
    copy_on(device, destination, source, stream);
  }
  /// A copy out of staging, of only those elements whose bits differ from the baseline's.
  virtual void copy_changes(Device device, const View& destination, const View& source,
                            const View& baseline, Stream stream) const {
    copy_changes_on(device, destination, source, baseline, stream);
  }
  virtual const Wording& wording() const { return cpp_wording; }

  /// A number that stands for the function's code and is never used again, or 0 if it is no GPU's.
  virtual std::uint64_t code_serial(const Function&, Device) const { return 0; }
  virtual CodeSource code_source(const Function&, Device) const { return {}; }
  virtual const Packing* packing() const { return nullptr; }

  // The rest serve a source in another language, whose tensors are more than pointers.

  /// The code that would run, if the launch is to be judged by it.
  virtual const Code* code() const { return nullptr; }
  /// Fills in the policy, stream and allocator, which only a launch with findings needs. By
  /// default, a policy that the launch leaves open is taken from Python, if the program has that.
  virtual void complete(LaunchConfig& config) const;
  virtual SourceLine caller(const LaunchConfig& config) const { return config.where; }
  /// Memory for a stage's copy, which lasts until the launch is over. Null asks the allocator.
  virtual void* allocate(const Stage&) const { return nullptr; }
  /// Asked once the copies are in place. False ends the launch, with nothing run or written.
  virtual bool accepts_copies() const { return true; }

 protected:
  ~Backend() = default;  // Trivial, so that a static destructor can still launch.
};

const Backend& cuda_backend();
const Backend& host_backend();

/// Another function's backend, with some steps changed.
class Adapter : public Backend {
 public:
  /// The inner function, reached through this.
  Function function() const { return {this, inner_.address, inner_.call, inner_.name}; }

  Device device() const override { return inner_.backend->device(); }
  const LaunchLimits& limits(const Function&, Device device) const override {
    return inner_.backend->limits(inner_, device);
  }
  void run(const Function&, Device device, const LaunchConfig& config,
           void** values) const override {
    inner_.backend->run(inner_, device, config, values);
  }
  std::string name_of(const Function&) const override { return inner_.backend->name_of(inner_); }
  std::uint64_t code_serial(const Function&, Device device) const override {
    return inner_.backend->code_serial(inner_, device);
  }
  CodeSource code_source(const Function&, Device device) const override {
    return inner_.backend->code_source(inner_, device);
  }
  bool is_capturing(Stream stream) const override { return inner_.backend->is_capturing(stream); }
  void copy(Device device, const View& destination, const View& source,
            Stream stream) const override {
    inner_.backend->copy(device, destination, source, stream);
  }
  void copy_changes(Device device, const View& destination, const View& source,
                    const View& baseline, Stream stream) const override {
    inner_.backend->copy_changes(device, destination, source, baseline, stream);
  }

 protected:
  explicit Adapter(const Function& inner) : inner_(inner) {}
  ~Adapter() = default;

 private:
  Function inner_;
};

/// Decides what becomes of a launch, and executes that.
inline void launch(const Function& function, const Call& call, const LaunchConfig& config,
                   Values values) {
  function.backend->launch(function, call, config, values);
}

std::vector<Finding> check(const Function& function, const Call& call, const LaunchConfig& config,
                           Values values);

/// Logs once that an argument is a struct or a bare pointer, unless the launch is judged.
void note_unchecked(const Function& function, const Call& call, const LaunchConfig& config);

}  // namespace strideguard::detail
