#include "direct_launch.hpp"

#include "plain_launch.hpp"
#include "runtime.hpp"

namespace strideguard::python {
namespace {

// The places in a device's tuple of caches.
constexpr Py_ssize_t compiled_kernels_at = 0;
constexpr Py_ssize_t binder_at = 4;

bool is_empty_list(nb::handle list) {
  return PyList_CheckExact(list.ptr()) && PyList_Size(list.ptr()) == 0;
}

bool does_nothing(nb::handle hook) {
  static const Identifier calls("calls");
  return hook.is_none() ||
         (hook.type().is(triton_runtime->chain_type) && is_empty_list(calls.of(hook)));
}

/// `parts` has a value for each member of TritonRuntime, by its name.
void use_triton_runtime(const nb::kwargs& parts) {
  const auto part = [&](const char* name) { return nb::object(parts[name]).release(); };
  triton_runtime = {.kernel_run = part("kernel_run"),
                    .autotuner_run = part("autotuner_run"),
                    .heuristics_run = part("heuristics_run"),
                    .launcher_call = part("launcher_call"),
                    .run_below = part("run_below"),
                    .compiled_type = part("compiled_type"),
                    .chain_type = part("chain_type"),
                    .driver = part("driver"),
                    .runtime_knobs = part("runtime_knobs"),
                    .knobs = part("knobs"),
                    .constant_types = part("constant_types"),
                    .shortcuts = part("shortcuts"),
                    .key_of = part("key_of"),
                    .parameters_of = part("parameters_of")};
}

}  // namespace

/// What calls have in common for which Triton finds the same entry in its cache of kernels.
struct DirectEntry {
  nb::object key;   ///< Triton's, or None if such a call is always left to Triton.
  nb::object held;  ///< The objects whose addresses are part of the call's own key.
  std::optional<PlainLaunch> plain_launch{};
};

bool DirectLaunch::stands_in_for(const Callable& run, nb::handle kernel) {
  static const Identifier run_name("run");
  if (!triton_runtime) return false;
  // Another guard has layers above this kernel. Its run() passes other launches on to the class's.
  if (kernel.is(run.owner_if(triton_runtime->run_below)))
    return run_name.of(kernel.type()).is(triton_runtime->kernel_run);
  return kernel.is(run.owner_if(triton_runtime->kernel_run));
}

DirectLaunch::DirectLaunch(Signature& signature, nb::handle kernel, const nb::tuple& args,
                           const nb::dict& kwargs, std::pmr::memory_resource* memory)
    : signature_(signature), kernel_(kernel), args_(args), kwargs_(kwargs), values_(memory) {}

/// Adds all that Triton's choice of code depends on. False if the call has to go through Triton.
bool DirectLaunch::read(CallKey& key) {
  return unless_it_raises(false, [&] { return read_call(key) && read_state(key); });
}

bool DirectLaunch::read_call(CallKey& key) {
  if (signature_.variadic) return false;
  values_.clear();
  values_.reserve(signature_.names.size());
  for (const nb::handle name : signature_.names) {
    const nb::object& value =
        values_.emplace_back(signature_.value_of(values_.size(), args_, kwargs_));
    const bool is_constant = entry_of(signature_.is_constant, name).is(Py_True);
    if (!(is_constant ? key.add_constant(value) : key.add_argument(value))) return false;
  }
  // A call that does not bind, as when it gives a parameter twice, gets a key of its own by these.
  key.add_count(args_.size());
  key.add_count(kwargs_.size());
  for (const auto [keyword, value] : kwargs_) {
    const bool is_option = !entry_of(signature_.is_constant, keyword).is_valid();
    if (!key.add_constant(keyword) || (is_option && !key.add_constant(value))) return false;
  }
  return true;
}

bool DirectLaunch::read_state(CallKey& key) {
  static const Identifier pre_run_hooks("pre_run_hooks");
  static const Identifier stages_hook("add_stages_inspection_hook");
  static const Identifier debug("debug");
  static const Identifier active("active");
  static const Identifier get_current_device("get_current_device");
  static const Identifier device_caches("device_caches");
  const TritonRuntime& triton = *triton_runtime;
  if (!is_empty_list(pre_run_hooks.of(kernel_)) ||
      !stages_hook.of(triton.runtime_knobs).is_none() || !key.add_constant(debug.of(kernel_)))
    return false;
  for (const nb::handle knob : nb::borrow<nb::tuple>(triton.knobs)) {
    const nb::handle owner = tuple_item(knob, 0);
    if (!key.add_constant(nb::getattr(owner, tuple_item(knob, 1)))) return false;
  }
  driver_ = active.of(triton.driver);
  const nb::object ask = get_current_device.of(driver_);
  const nb::handle quicker = entry_of(triton.shortcuts, ask);
  device_ = result_of(PyObject_CallNoArgs(quicker.is_valid() ? quicker.ptr() : ask.ptr()));
  device_cache_ = nb::borrow(entry_of(device_caches.of(kernel_), device_));
  // The binder is made for one kernel on one device, and has its rules for each parameter.
  return device_cache_.is_valid() && PyTuple_CheckExact(device_cache_.ptr()) &&
         PyTuple_Size(device_cache_.ptr()) == binder_at + 1 &&
         key.add_object(tuple_item(device_cache_, binder_at));
}

bool DirectLaunch::has_same_globals() const {
  static const Identifier used_global_vals("used_global_vals");
  // Each entry is (name, _): (value, globals).
  for (const auto [where, known] : nb::cast<nb::dict>(used_global_vals.of(kernel_))) {
    const nb::object now = nb::borrow(entry_of(known[1], where[0]));
    if (!now.is_valid()) return false;
    const nb::object before = known[0];
    if (nb::bool_(result_of(PyObject_RichCompare(now.ptr(), before.ptr(), Py_NE)))) return false;
  }
  return true;
}

/// The kernel that Triton would launch at once, or null.
nb::object DirectLaunch::find_compiled() {
  if (!read(key_)) return {};
  entry_ = signature_.direct_entries.find(key_.bytes());
  may_learn_ = entry_ == nullptr || !entry_->key.is_none();
  if (entry_ == nullptr || entry_->key.is_none()) return {};
  const nb::handle kernels = tuple_item(device_cache_, compiled_kernels_at);
  if (!PyDict_CheckExact(kernels.ptr())) return {};
  nb::object compiled = nb::borrow(entry_of(kernels, entry_->key));
  const bool is_ready = compiled.is_valid() && compiled.type().is(triton_runtime->compiled_type) &&
                        unless_it_raises(false, [&] { return has_same_globals(); });
  return is_ready ? compiled : nb::object();
}

/// Calls a grid function. As under Triton, the kernel gets what that leaves in its dict.
nb::object DirectLaunch::call_grid(nb::handle grid) {
  const nb::dict named;
  for (std::size_t i = 0; i < values_.size(); ++i) named[signature_.names[i]] = values_[i];
  nb::object blocks = grid(named);
  values_.clear();
  for (const auto [name, value] : named) values_.push_back(nb::borrow(value));
  return blocks;
}

/// function(*first, *values)
nb::object DirectLaunch::call_with_values(nb::handle function,
                                          std::initializer_list<nb::handle> first) const {
  std::pmr::vector<PyObject*> all(values_.get_allocator());
  all.reserve(1 + first.size() + values_.size());
  all.push_back(nullptr);  // Room for a bound method to put its object.
  for (const nb::handle value : first) all.push_back(value.ptr());
  for (const nb::object& value : values_) all.push_back(value.ptr());
  return result_of(PyObject_Vectorcall(function.ptr(), &all[1],
                                       (all.size() - 1) | PY_VECTORCALL_ARGUMENTS_OFFSET, nullptr));
}

nb::object DirectLaunch::start(nb::handle grid) {
  static const Identifier get_current_stream("get_current_stream");
  static const Identifier enter_hook("launch_enter_hook");
  static const Identifier exit_hook("launch_exit_hook");
  static const Identifier launch_metadata("launch_metadata");
  static const Identifier run("run");
  static const Identifier function("function");
  static const Identifier packed_metadata("packed_metadata");
  const bool is_function = PyCallable_Check(grid.ptr()) != 0;
  if (!is_function && !PyTuple_CheckExact(grid.ptr()) && !PyList_CheckExact(grid.ptr())) return {};
  nb::object compiled = find_compiled();
  if (!compiled.is_valid()) return {};

  const nb::object stream = get_current_stream.of(driver_)(device_);
  const nb::object blocks = is_function ? call_grid(grid) : nb::borrow(grid);
  const std::size_t axes = nb::len(blocks);
  const auto blocks_on = [&](std::size_t axis) {
    return axis == 0 || axis < axes ? nb::object(blocks[nb::int_(axis)]) : nb::object(nb::int_(1));
  };
  const std::array xyz{blocks_on(0), blocks_on(1), blocks_on(2)};

  // Only the hooks read the metadata, and a launcher takes None for a hook that does nothing.
  const nb::handle knobs = triton_runtime->runtime_knobs;
  const bool has_hooks = !does_nothing(enter_hook.of(knobs)) || !does_nothing(exit_hook.of(knobs));
  const nb::object about =
      has_hooks ? call_with_values(launch_metadata.of(compiled), {blocks, stream}) : nb::none();
  const nb::object launcher = run.of(compiled);  // This loads the kernel, if it is not loaded.
  const std::optional<PlainLaunch>& plain = entry_->plain_launch;
  if (!has_hooks && plain && plain->start(compiled, launcher, xyz, stream, values_))
    return compiled;
  call_with_values(
      launcher, {xyz[0], xyz[1], xyz[2], stream, function.of(compiled),
                 packed_metadata.of(compiled), about, has_hooks ? enter_hook.of(knobs) : nb::none(),
                 has_hooks ? exit_hook.of(knobs) : nb::none()});
  return compiled;
}

void DirectLaunch::learn(nb::handle result) {
  if (!may_learn_ || !result.type().is(triton_runtime->compiled_type)) return;
  // A hook or another thread may have changed a knob while Triton was at work.
  const nb::list held;
  CallKey after(held);
  if (!read(after) || after.bytes() != key_.bytes()) return;
  DirectEntry entry{triton_runtime->key_of(device_cache_, result), held};
  if (const nb::object parameters = triton_runtime->parameters_of(result); !parameters.is_none())
    entry.plain_launch.emplace(result, parameters);
  signature_.direct_entries.keep(key_.bytes(), std::make_shared<DirectEntry>(std::move(entry)));
}

void bind_direct_launch(nb::module_& module) {
  module.def("use_triton_runtime", use_triton_runtime);
}

}  // namespace strideguard::python
