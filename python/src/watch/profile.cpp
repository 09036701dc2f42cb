#include <dlfcn.h>

#include <unordered_map>
#include <utility>

#include "../binding.hpp"

// Tells Python of the calls into some packages, as sys.setprofile() would. It is native so that the
// calls of every other package, which are nearly all, cost one look-up.

namespace strideguard::python {
namespace {

// Python's PyTrace_CALL and PyTrace_RETURN.
constexpr int call_event = 0;
constexpr int return_event = 3;

class CallProfile {
 public:
  /// is_watched(globals) says whether a module's calls matter. It is asked again whenever that
  /// module or the set of `packages` has grown. enter(frame) is called for each such call, and
  /// leave(result, has_raised) if that has returned true.
  CallProfile(nb::set packages, nb::object is_watched, nb::object enter, nb::object leave)
      : packages_(std::move(packages)),
        is_watched_(std::move(is_watched)),
        enter_(std::move(enter)),
        leave_(std::move(leave)) {}

  void on_event(nb::handle frame, int event, nb::handle value) {
    if (event == call_event && is_watched(frame) && nb::cast<bool>(enter_(frame)))
      entered().push_back(frame.ptr());
    if (event != return_event || entered().empty() || entered().back() != frame.ptr()) return;
    entered().pop_back();
    leave_(value.is_valid() ? value : nb::none(), /*has_raised=*/!value.is_valid());
  }

 private:
  static std::vector<const PyObject*>& entered() {
    thread_local std::vector<const PyObject*> frames;
    return frames;
  }

  struct Module {
    nb::object globals;  ///< Held, so that no other dict takes its address.
    std::size_t size;
    bool is_watched;
  };

  bool is_watched(nb::handle frame) {
    constexpr std::size_t max_modules = 1 << 14;
    static const Identifier globals_name("f_globals");
    const nb::object globals = globals_name.of(frame);
    const std::size_t size = nb::len(globals) + packages_.size();
    const auto known = modules_.find(globals.ptr());
    if (known != modules_.end() && known->second.size == size) return known->second.is_watched;
    const bool answer = nb::cast<bool>(is_watched_(globals));
    // What is freed with the modules may run Python, and so must find the table whole.
    if (modules_.size() >= max_modules) std::exchange(modules_, {});
    modules_[globals.ptr()] = {globals, size, answer};
    return answer;
  }

  nb::set packages_;
  nb::object is_watched_;
  nb::object enter_;
  nb::object leave_;
  std::unordered_map<const PyObject*, Module> modules_;
};

int on_profile_event(PyObject* profile, PyFrameObject* frame, int event, PyObject* value) try {
  if (event == call_event || event == return_event)
    nb::inst_ptr<CallProfile>(profile)->on_event(reinterpret_cast<PyObject*>(frame), event, value);
  return 0;
} catch (nb::python_error& error) {
  error.restore();
  return -1;
}

/// PyEval_SetProfile is public, but not in the limited API, so it is looked up when it is needed.
/// sys.setprofile() would not do: it does not tell a function that raises from one that returns.
void install(nb::handle profile) {
  using SetProfile = void (*)(decltype(&on_profile_event), PyObject*);
  const auto set = reinterpret_cast<SetProfile>(dlsym(RTLD_DEFAULT, "PyEval_SetProfile"));
  if (set == nullptr) throw Error("calls cannot be followed: this Python has no PyEval_SetProfile");
  set(on_profile_event, profile.ptr());
}

}  // namespace

void bind_profile(nb::module_& module) {
  nb::class_<CallProfile>(module, "CallProfile")
      .def(nb::init<nb::set, nb::object, nb::object, nb::object>())
      .def("install", install)
      // threading.setprofile() and sys.setprofile() call it so, and it then takes their place.
      .def("__call__", [](nb::handle self, const nb::args&) { install(self); });
}

}  // namespace strideguard::python
