#include "passed_launches.hpp"

#include <bit>

namespace strideguard::python {

namespace {

/// The passed launches of a kernel whose arguments come from Python, and say all about its launch.
class PassedCalls {
 public:
  /// Counts a launch that is like a passed one. `judge(args)` counts any other, and gives a Tally
  /// if that passes.
  void count(nb::handle args, nb::handle judge) {
    LaunchKey key;
    const bool has_key = add_all(key, args);
    if (const Tally* known = has_key ? passed_.peek(key.bytes()) : nullptr) return known->add();
    const nb::object tally = judge(args);
    if (has_key && !tally.is_none())
      passed_.keep(key.bytes(), std::make_shared<const Tally>(nb::cast<Tally>(tally)));
  }

 private:
  static bool add_all(LaunchKey& key, nb::handle args) {
    for (const nb::handle value : nb::borrow<nb::tuple>(args)) {
      if (is_plain_torch_tensor(value)) {
        const std::optional<TorchTensor> tensor = read_tensor(value);
        key.add('t');
        if (!tensor || !key.add_tensor(*tensor)) return false;
        key.add_pointer(tensor->address());
      } else if (PyFloat_CheckExact(value.ptr())) {
        key.add('f', std::bit_cast<std::uint64_t>(PyFloat_AsDouble(value.ptr())));
      } else if (PyBool_Check(value.ptr()) || value.is_none()) {
        key.add('o', reinterpret_cast<std::uintptr_t>(value.ptr()));
      } else if (std::int64_t number = 0;
                 PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number)) {
        key.add('i', number);
      } else {
        return false;
      }
    }
    return true;
  }

  PassedLaunches passed_;
};

}  // namespace

void bind_passed_launches(nb::module_& module) {
  nb::class_<Tally>(module, "Tally");  // NOLINT(bugprone-unused-raii)
  nb::class_<PassedCalls>(module, "PassedCalls")
      .def(nb::init<>())
      .def("count", [](PassedCalls& self, const nb::tuple& args, nb::handle judge) {
        self.count(args, judge);
      });
}

}  // namespace strideguard::python
