#include "layers.hpp"

#include "../site.hpp"
#include "../torch.hpp"
#include "runtime.hpp"

namespace strideguard::python {
namespace {

void update(const nb::dict& dict, nb::handle with) {
  if (PyDict_Update(dict.ptr(), with.ptr()) != 0) throw nb::python_error();
}

/// dict(zip(names, args))
nb::dict zipped(const nb::list& names, const nb::tuple& args) {
  nb::dict named;
  for (std::size_t i = 0; i < std::min(names.size(), args.size()); ++i) {
    named[PyList_GetItem(names.ptr(), static_cast<Py_ssize_t>(i))] = tuple_item(args, i);
  }
  return named;
}

/// str(value.dtype), or null if the value has no dtype.
nb::object dtype_text(nb::handle value) {
  static const Identifier dtype("dtype");
  static const nb::handle texts = PyDict_New();  // For each of PyTorch's dtypes.
  PyObject* const object = value.ptr();
  if (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyBool_Check(object) ||
      value.is_none())
    return {};
  if (is_plain_torch_tensor(value)) {
    const nb::object type = dtype.of(value);
    if (!entry_of(texts, type).is_valid()) texts[type] = nb::str(type);
    return nb::borrow(entry_of(texts, type));
  }
  const auto type = nb::steal(PyObject_GetAttr(object, dtype.get().ptr()));
  if (type.is_valid()) return nb::str(type);
  if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return {};
}

/// One call on its way down through the layers.
class LayeredCall {
 public:
  LayeredCall(const nb::tuple& args, const nb::dict& kwargs, nb::handle grid) : args_(args) {
    keywords_[grid_keyword().get()] = grid;
    keywords_[warmup_keyword().get()] = nb::handle(Py_False);
    update(keywords_, kwargs);
  }

  std::size_t keyword_count() const { return keywords_.size(); }

  /// run(*args, **keywords)
  nb::object pass_to(const Callable& run) {
    const TritonRuntime& triton = *triton_runtime;
    nb::object result;
    if (const nb::handle tuner = run.owner_if(triton.autotuner_run)) {
      result = pass_autotuner(tuner);
    } else if (const nb::handle heuristics = run.owner_if(triton.heuristics_run)) {
      result = pass_heuristics(heuristics);
    } else if (const nb::handle kernel = run.owner_if(triton.run_below)) {
      result = pass_to_kernel(kernel);
    }
    if (result.is_valid()) return result;
    return result_of(PyObject_Call(run.get().ptr(), args_.ptr(), keywords_.ptr()));
  }

 private:
  static const Identifier& grid_keyword() {
    static const Identifier name("grid");
    return name;
  }
  static const Identifier& warmup_keyword() {
    static const Identifier name("warmup");
    return name;
  }
  static nb::list names_of(nb::handle layer) {
    static const Identifier arg_names("arg_names");
    return nb::cast<nb::list>(arg_names.of(layer));
  }

  nb::object pass_below(nb::handle layer) {
    static const Identifier fn("fn");
    static const Identifier run("run");
    return pass_to(Callable(run.of(fn.of(layer))));
  }

  // Each of the next three gives null if it has left the call as it was, for Python to make.

  nb::object pass_autotuner(nb::handle tuner) {
    static const Identifier nargs("nargs");
    static const Identifier best_config("best_config");
    nb::dict positional;
    nb::object config;
    nb::dict added;
    const bool is_tuned = unless_it_raises(false, [&] {
      const nb::list names = names_of(tuner);
      positional = zipped(names, args_);
      config = chosen_config(tuner, names, positional);
      return config.is_valid() && read_config(config, added);
    });
    if (!is_tuned) return {};
    nb::setattr(tuner, nargs.get(), positional);
    nb::setattr(tuner, best_config.get(), config);
    update(keywords_, added);
    nb::object result = pass_below(tuner);
    nb::setattr(tuner, nargs.get(), nb::none());
    return result;
  }

  nb::object pass_heuristics(nb::handle layer) {
    static const Identifier values("values");
    nb::list names;
    nb::dict heuristics;
    const bool is_usual = unless_it_raises(false, [&] {
      names = names_of(layer);
      heuristics = nb::cast<nb::dict>(values.of(layer));
      return PyDict_CheckExact(heuristics.ptr()) != 0;
    });
    if (!is_usual) return {};
    for (const auto [name, heuristic] : heuristics) {
      const nb::object held = nb::borrow(name);
      const nb::dict named = zipped(names, args_);
      update(named, keywords_);
      keywords_[held] = nb::borrow(heuristic)(named);
    }
    return pass_below(layer);
  }

  nb::object pass_to_kernel(nb::handle kernel) {
    // A heuristic may have replaced either of these.
    const nb::object grid = nb::borrow(entry_of(keywords_, grid_keyword().get()));
    if (!entry_of(keywords_, warmup_keyword().get()).is(Py_False)) return {};
    nb::del(keywords_[grid_keyword().get()]);
    nb::del(keywords_[warmup_keyword().get()]);
    return launch_below(kernel, args_, keywords_, grid);
  }

  /// The config that the autotuner has for this call, or null if it has yet to choose one.
  nb::object chosen_config(nb::handle tuner, const nb::list& names,
                           const nb::dict& positional) const {
    static const Identifier configs("configs");
    static const Identifier keys("keys");
    static const Identifier cache("cache");
    const nb::object all = configs.of(tuner);
    if (nb::len(all) <= 1) return all[nb::int_(0)];

    const auto named = nb::steal<nb::dict>(result_of(PyDict_Copy(positional.ptr())).release());
    for (const auto [keyword, value] : keywords_) {
      if (PySequence_Contains(names.ptr(), keyword.ptr()) == 1) named[keyword] = value;
    }
    nb::list key;
    for (const nb::handle name : keys.of(tuner)) {
      if (const nb::handle value = entry_of(named, name)) key.append(value);
    }
    for (const auto [name, value] : named) {
      if (const nb::object text = dtype_text(value)) key.append(text);
    }
    const nb::object choices = cache.of(tuner);
    if (!PyDict_CheckExact(choices.ptr())) return {};
    return nb::borrow(entry_of(choices, nb::tuple(key)));
  }

  /// Gets the keywords of a config. False if it has a hook, or if the call has one of them already.
  bool read_config(nb::handle config, nb::dict& added) const {
    static const Identifier pre_hook("pre_hook");
    static const Identifier all_kwargs("all_kwargs");
    if (!pre_hook.of(config).is_none()) return false;
    added = nb::cast<nb::dict>(config.attr(all_kwargs.get())());
    for (const auto [keyword, value] : added) {
      if (!PyUnicode_Check(keyword.ptr()) || entry_of(keywords_, keyword)) return false;
    }
    return true;
  }

  const nb::tuple& args_;
  nb::dict keywords_;  ///< As a layer gets them, with `grid` and `warmup`.
};

}  // namespace

bool is_run_of_layer(const Callable& run) {
  return triton_runtime && (run.is_method_with(triton_runtime->autotuner_run) ||
                            run.is_method_with(triton_runtime->heuristics_run));
}

nb::object run_layers(const Callable& run, const nb::tuple& args, const nb::dict& kwargs,
                      nb::handle grid) {
  LayeredCall call(args, kwargs, grid);
  // A caller's own `grid` or `warmup` is an error, which Python words.
  return call.keyword_count() == kwargs.size() + 2 ? call.pass_to(run)
                                                   : call_run(run.get(), args, kwargs, grid);
}

}  // namespace strideguard::python
