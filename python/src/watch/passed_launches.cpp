#include "passed_launches.hpp"

#include <bit>
#include <span>

#include "seen_launch.hpp"

namespace strideguard::python {
namespace {

/// It returns false if an argument is neither a plain tensor, a number nor None.
bool add_arguments(LaunchKey& key, std::span<PyObject* const> values) {
  enum class Tag : std::uint8_t { tensor, integer, real, constant };
  for (const nb::handle value : values) {
    if (const void* const inner = at_tensor_of(value)) {
      const std::optional<TorchTensor> tensor = read_at_tensor(inner);
      key.add(Tag::tensor);
      if (!tensor || !key.add_tensor(*tensor)) return false;
      key.add_pointer(tensor->address());
    } else if (PyLong_CheckExact(value.ptr())) {
      const std::optional<std::int64_t> number = small_integer(value);
      if (!number) return false;
      key.add(Tag::integer, *number);
    } else if (PyFloat_CheckExact(value.ptr())) {
      key.add(Tag::real, std::bit_cast<std::uint64_t>(PyFloat_AsDouble(value.ptr())));
    } else if (PyBool_Check(value.ptr()) || value.is_none()) {
      key.add(Tag::constant, reinterpret_cast<std::uintptr_t>(value.ptr()));
    } else {
      return false;
    }
  }
  return true;
}

/// `key` is null if the launch has none.
[[gnu::noinline]] void judge_call(nb::handle judge, std::span<PyObject* const> values,
                                  PassedLaunches& passed, LaunchKey* key) {
  const nb::object tally =
      result_of(PyObject_Vectorcall(judge.ptr(), values.data(), values.size(), nullptr));
  if (key != nullptr && !tally.is_none())
    passed.keep(key->bytes(), std::make_shared<const Tally>(nb::cast<Tally>(tally)));
}

/// `parts` is the tuple that counting_launches() makes.
[[gnu::hot, gnu::flatten]] PyObject* start_and_count(PyObject* parts, PyObject* const* values,
                                                     Py_ssize_t count, PyObject* keywords) {
  return result_for_python([&] {
    nb::object result =
        result_of(call_accounted_for(tuple_item(parts, 0), values, count, keywords));
    auto& passed =
        *static_cast<PassedLaunches*>(PyCapsule_GetPointer(tuple_item(parts, 2).ptr(), nullptr));
    const std::span positional(values, count);
    LaunchKey key;
    const bool has_key = add_arguments(key, positional);
    if (const Tally* const earlier = has_key ? passed.peek(key.bytes()) : nullptr) {
      earlier->add();
    } else {
      judge_call(tuple_item(parts, 1), positional, passed, has_key ? &key : nullptr);
    }
    return result;
  });
}

/// A function that calls `start`, and then counts that launch. Its positional arguments must say
/// all about the launch. Unless one like it has passed, they go to `judge`, which counts it and
/// gives a Tally if it passes.
nb::object counting_launches(nb::handle start, nb::handle judge) {
  const nb::capsule passed(new PassedLaunches,
                           [](void* own) noexcept { delete static_cast<PassedLaunches*>(own); });
  return vector_function<start_and_count>("start_and_count", nb::make_tuple(start, judge, passed));
}

}  // namespace

void bind_passed_launches(nb::module_& module) {
  nb::class_<Tally>(module, "Tally");  // NOLINT(bugprone-unused-raii)
  module.def("counting_launches", counting_launches,
             nb::sig("def counting_launches(start: object, judge: object, /) -> "
                     "collections.abc.Callable[..., typing.Any]"));
}

}  // namespace strideguard::python
