#include "plain_launch.hpp"

#include <bit>

#include "../driver_function.hpp"
#include "../torch.hpp"
#include "runtime.hpp"

namespace strideguard::python {
namespace {

constinit DriverFunction<void**> get_context("cuCtxGetCurrent");
constinit DriverFunction<void*, int, std::uint64_t> get_pointer_attribute("cuPointerGetAttribute");
constinit DriverFunction<int, const char**> get_error_text("cuGetErrorString");
constinit DriverFunction<std::uint64_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         unsigned, std::uint64_t, void**, void**>
    launch_kernel("cuLaunchKernel");

/// The value of an `int` or a `bool`, if it lies within these limits.
std::optional<std::int64_t> integer_within(nb::handle value, std::int64_t low, std::int64_t high) {
  if (!PyLong_CheckExact(value.ptr()) && !PyBool_Check(value.ptr())) return std::nullopt;
  const std::optional<std::int64_t> number = small_integer(value);
  return number && *number >= low && *number <= high ? number : std::nullopt;
}

/// The parameters of a kernel, each in the low bytes of a word of its own.
class ParameterWords {
 public:
  ParameterWords(std::string_view types, std::pmr::memory_resource* memory)
      : types_(types), words_(memory), addresses_(memory) {
    words_.reserve(types.size() + scratch_pointers);
  }

  /// Adds a value under the next type. False if it is not plainly of that type.
  bool add(nb::handle value) {
    if (types_.empty()) return false;
    switch (next_type()) {
      case 'x':
        return true;
      case 'P':
        return add_pointer(value);
      case '?':
        return add_word(integer_within(value, 0, 1));
      case 'i':
        return add_word(integer_within(value, INT32_MIN, INT32_MAX));
      case 'I':
        return add_word(integer_within(value, 0, UINT32_MAX));
      case 'q':
        return add_word(integer_within(value, INT64_MIN, INT64_MAX));
      case 'Q':
        return add_word(integer_within(value, 0, INT64_MAX));
      case 'f':
        return PyFloat_CheckExact(value.ptr()) &&
               add_word(
                   std::bit_cast<std::uint32_t>(static_cast<float>(PyFloat_AsDouble(value.ptr()))));
      case 'd':
        return PyFloat_CheckExact(value.ptr()) &&
               add_word(std::bit_cast<std::int64_t>(PyFloat_AsDouble(value.ptr())));
      case '(':
        return add_members(value);
      default:
        return false;
    }
  }

  /// What the driver takes, or null if a type is left that has no value.
  void** finish() {
    if (!types_.empty()) return nullptr;
    words_.resize(words_.size() + scratch_pointers);
    addresses_.reserve(words_.size());
    for (std::int64_t& word : words_) addresses_.push_back(&word);
    return addresses_.data();
  }

 private:
  /// Triton ends each kernel's parameters with these, which are null if it has no scratch memory.
  static constexpr std::size_t scratch_pointers = 2;
  static_assert(std::endian::native == std::endian::little);

  char next_type() {
    const char type = types_.front();
    types_.remove_prefix(1);
    return type;
  }

  bool add_word(std::optional<std::int64_t> word) {
    if (word) words_.push_back(*word);
    return word.has_value();
  }

  /// The driver gives the address by which the GPU reaches the tensor, if it can reach it at all.
  bool add_pointer(nb::handle value) {
    constexpr int device_pointer = 3;  // A value of CUpointer_attribute.
    const std::optional<TorchPointer> pointer = read_pointer(value);
    std::int64_t address = 0;
    return pointer &&
           (pointer->address == 0 ||
            get_pointer_attribute(&address, device_pointer, pointer->address) == driver_success) &&
           add_word(address);
  }

  bool add_members(nb::handle tuple) {
    if (!PyTuple_CheckExact(tuple.ptr())) return false;
    for (const nb::handle member : nb::borrow<nb::tuple>(tuple)) {
      if (!add(member)) return false;
    }
    return !types_.empty() && next_type() == ')';
  }

  std::string_view types_;  ///< Those that are still to come.
  std::pmr::vector<std::int64_t> words_;
  std::pmr::vector<void*> addresses_;
};

/// Nothing for an empty grid, or for one whose count of blocks overflows the launcher's `int`.
std::optional<std::array<unsigned, 3>> usual_grid(const std::array<nb::object, 3>& grid) {
  std::array<unsigned, 3> sizes{};
  std::int64_t blocks = 1;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::optional<std::int64_t> size = integer_within(grid[axis], 1, INT32_MAX);
    if (!size) return std::nullopt;
    blocks *= *size;
    if (blocks > INT32_MAX) return std::nullopt;
    sizes[axis] = static_cast<unsigned>(*size);
  }
  return sizes;
}

/// Raises the error that Triton has for a CUresult.
[[noreturn]] void raise_as_triton(int status) {
  const char* text = "";
  get_error_text(status, &text);
  PyErr_Format(PyExc_RuntimeError, "Triton Error [CUDA]: %s", text != nullptr ? text : "");
  throw nb::python_error();
}

}  // namespace

PlainLaunch::PlainLaunch(nb::handle compiled, nb::handle parameters)
    : launcher_(compiled.attr("run")),
      native_launch_(launcher_.attr("launch")),
      metadata_(compiled.attr("packed_metadata")),
      types_(nb::cast<std::string>(parameters[0])),
      threads_(nb::cast<unsigned>(parameters[1])),
      shared_bytes_(nb::cast<unsigned>(parameters[2])) {}

/// A tool may replace the launcher or a part of it at any time, and must then see each launch.
bool PlainLaunch::stands_in_for(nb::handle compiled, nb::handle launcher) const {
  static const Identifier call("__call__");
  static const Identifier launch("launch");
  static const Identifier packed_metadata("packed_metadata");
  return launcher.is(launcher_) && call.of(launcher.type()).is(triton_runtime->launcher_call) &&
         launch.of(launcher).is(native_launch_) && packed_metadata.of(compiled).is(metadata_);
}

bool PlainLaunch::start(nb::handle compiled, nb::handle launcher,
                        const std::array<nb::object, 3>& grid, nb::handle stream,
                        const std::pmr::vector<nb::object>& values) const {
  static const Identifier function("function");
  if (!stands_in_for(compiled, launcher)) return false;
  const std::optional<std::array<unsigned, 3>> blocks = usual_grid(grid);
  const std::optional<std::int64_t> kernel = integer_within(function.of(compiled), 1, INT64_MAX);
  const std::optional<std::int64_t> queue = integer_within(stream, 0, INT64_MAX);
  void* context = nullptr;  // A new thread has none, until the launcher gives it one.
  if (!blocks || !kernel || !queue || get_context(&context) != driver_success || context == nullptr)
    return false;

  ParameterWords words(types_, values.get_allocator().resource());
  for (const nb::object& value : values) {
    if (!words.add(value)) return false;
  }
  void** const parameters = words.finish();
  if (parameters == nullptr) return false;

  int status = driver_success;
  {
    const nb::gil_scoped_release released;  // The driver waits if its queue is full.
    const auto [x, y, z] = *blocks;
    status =
        launch_kernel(*kernel, x, y, z, threads_, 1, 1, shared_bytes_, *queue, parameters, nullptr);
  }
  if (status != driver_success) raise_as_triton(status);
  return true;
}

}  // namespace strideguard::python
