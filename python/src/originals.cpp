#include "originals.hpp"

#include <nanobind/stl/tuple.h>

namespace strideguard::python {

std::vector<detail::Original> find_originals(const KnownOrigins& known,
                                             const detail::InferredCode& code, const Site& site,
                                             const Form& form, const nb::tuple& args,
                                             const nb::dict& kwargs) {
  static const Identifier original_of("original_of");
  constexpr Py_ssize_t is_made_here_at = 1;  // Among the fields of an OwnCopy.
  std::vector<detail::Original> originals;
  for (const auto& [position, copy] : known.own_copies) {
    if (!code.is_seen_to_write(position)) continue;
    nb::object above = nb::none();
    if (!tuple_item(copy, is_made_here_at).is(Py_True)) {
      above = site_above_with_copies(site.caller);
      if (above.is_none()) continue;
    }
    const nb::object argument =
        site.signature.value_of(form.leaves[position].parameter, args, kwargs);
    const nb::object found = original_of.of(site.source)(copy, argument, site.caller.frame, above);
    if (found.is_none()) continue;
    const auto [held, name, function, is_wanted, obstacle] =
        nb::cast<std::tuple<HeldView, std::string, std::string, bool, std::string>>(found);
    originals.push_back({position, held.view, name, function, is_wanted, obstacle});
  }
  return originals;
}

}  // namespace strideguard::python
