#include "signature.hpp"

#include <utility>

#include "triton/call_key.hpp"

namespace strideguard::python {

nb::object Signature::value_of(std::size_t parameter, const nb::tuple& args,
                               const nb::dict& kwargs) const {
  const auto at = [parameter](const nb::tuple& all) { return tuple_item(all, parameter).ptr(); };
  if (parameter == variadic && parameter <= args.size()) {
    return nb::steal(
        PyTuple_GetSlice(args.ptr(), static_cast<Py_ssize_t>(parameter), PY_SSIZE_T_MAX));
  }
  if (parameter < args.size() && parameter < variadic.value_or(SIZE_MAX)) {
    return nb::borrow(at(args));
  }
  PyObject* const by_name = PyDict_GetItem(kwargs.ptr(), at(names));
  return nb::borrow(by_name != nullptr ? by_name : at(defaults));
}

std::shared_ptr<const Form> Signature::bind(nb::handle source, const nb::tuple& args,
                                            const nb::dict& kwargs, Arguments& arguments) {
  for (std::size_t parameter = 0; parameter < names.size(); ++parameter) {
    if (!arguments.add(value_of(parameter, args, kwargs))) return nullptr;
  }
  auto known = forms.find(arguments.form());
  // Python words the error for too many arguments.
  if (known && (variadic || args.size() <= names.size())) return known;

  const nb::object learnt = source.attr("learn")(args, kwargs);
  Form form{
      nb::cast<std::shared_ptr<const Contract>>(learnt[0]), nb::tuple(learnt[1]), {}, learnt[2]};
  for (std::size_t parameter = 0; parameter < names.size(); ++parameter) {
    Arguments own(describe);
    own.add(value_of(parameter, args, kwargs));
    form.leaves.insert(form.leaves.end(), own.size(),
                       {static_cast<int>(parameter), own.form().size() == 1,
                        nb::cast<bool>(is_constant[names[parameter]])});
  }
  return forms.keep(arguments.form(), std::make_shared<const Form>(std::move(form)));
}

std::shared_ptr<Specialisation> Signature::specialise(nb::handle source, const Form& form,
                                                      const nb::dict& kwargs,
                                                      Arguments& arguments) {
  detail::Key key;
  key.add(form.contract->fast_check().serial);
  const Form::Leaf* leaf = form.leaves.data();
  for (const Argument& argument : arguments.arguments()) {
    if (const View* view = argument.view) {
      key.add(std::int64_t{view->device().index} << 9 | static_cast<int>(view->dtype()) << 1 |
              int{view->address() % 16 == 0});
    } else if (leaf->is_constant || argument.kind == Argument::Kind::boolean) {
      key.add(argument.integer);
    } else if (argument.kind == Argument::Kind::integer) {
      key.add(class_of_integer(argument.integer) << 1 | int{argument.beyond_int64});
    }
    ++leaf;
  }
  const auto add = [&](nb::handle value) {
    std::int64_t word = 0;
    const bool is_integer = PyLong_Check(value.ptr()) && nb::try_cast(value, word);
    if (PyUnicode_CheckExact(value.ptr())) {
      word = nb::hash(value);
    } else if (!is_integer) {
      word = nb::cast<std::int64_t>(source.attr("identify")(value));
    }
    key.add(is_integer, word);
  };
  std::ranges::for_each(arguments.others(), add);
  for (const auto [keyword, value] : kwargs) {
    if (is_constant.contains(keyword)) continue;
    add(keyword);  // An option of the compiler's, such as num_warps.
    add(value);
  }
  auto known = specialisations.find(key.bytes());
  if (!known) known = specialisations.keep(key.bytes(), std::make_shared<Specialisation>());
  return known;
}

std::shared_ptr<const KnownOrigins> Signature::origins(nb::handle source, const Form& form,
                                                       const Caller& caller, const nb::tuple& args,
                                                       const nb::dict& kwargs,
                                                       Arguments& arguments) {
  using Lasts = KnownOrigins::Lasts;
  const auto add_site = [&](detail::Key& key) {
    key.add(caller.serial, caller.is_direct, form.contract->fast_check().serial, args.size(),
            kwargs.size());
    // A rank says how many arguments `*x.stride()` is.
    for (const View& view : arguments.views()) key.add(view.rank());
  };
  const bool is_contiguous = std::ranges::all_of(arguments.views(), &View::is_contiguous);
  detail::Key key;
  add_site(key);
  auto known = known_origins.find(key.bytes());
  if (known && known->callers.is_valid()) {
    add_callers(key, caller);
    known = known_origins.find(key.bytes());
  }
  if (known && known->lasts >= (is_contiguous ? Lasts::while_contiguous : Lasts::always))
    return known;

  const nb::object found =
      source.attr("origins")(caller.site, caller.frame, caller.is_direct, args, kwargs);
  const auto fresh = std::make_shared<KnownOrigins>(
      KnownOrigins{nb::cast<std::shared_ptr<const detail::Origins>>(found[0]),
                   static_cast<Lasts>(nb::cast<int>(found[1])), nb::object()});
  fresh->own_copies = nb::cast<decltype(fresh->own_copies)>(found[3]);
  detail::Key own;
  add_site(own);
  if (nb::cast<bool>(found[2])) {
    known_origins.keep(own.bytes(), fresh);  // It only says that the callers are part of the key.
    fresh->callers = nb::list();
    add_callers(own, caller, fresh->callers);
  }
  return known_origins.keep(own.bytes(), fresh);
}

}  // namespace strideguard::python
