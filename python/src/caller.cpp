#include "caller.hpp"

namespace strideguard::python {
namespace {

/// What a frame has to do with a launch. The numbers are those of sites.Part.
enum class Part : std::uint8_t { passes_on, wraps, launches, calls };

struct KnownSite {
  nb::object code;  ///< Held, so that no other code takes its address.
  nb::object site;
  std::uint64_t serial;
  Part part;
  mutable std::optional<bool> has_copies{};  ///< Asking reads its function's source.
};

nb::object code_of(nb::handle frame) {
  return nb::steal(
      reinterpret_cast<PyObject*>(PyFrame_GetCode(reinterpret_cast<PyFrameObject*>(frame.ptr()))));
}

/// Null for the outermost frame.
nb::object caller_of(nb::handle frame) {
  static const Identifier back("f_back");
  nb::object caller = back.of(frame);
  return caller.is_none() ? nb::object() : caller;
}

int instruction_of(nb::handle frame) {
  static const Identifier last_instruction("f_lasti");
  return nb::cast<int>(last_instruction.of(frame));
}

std::shared_ptr<const KnownSite> site_of(nb::handle frame) {
  // It is never destroyed, since that would be after Python has ended.
  static auto& known = *new detail::Cache<const KnownSite, 4096>;
  const nb::object code = code_of(frame);
  const std::array<std::uintptr_t, 2> words{reinterpret_cast<std::uintptr_t>(code.ptr()),
                                            static_cast<std::uintptr_t>(instruction_of(frame))};
  const std::string_view key(reinterpret_cast<const char*>(words.data()), sizeof(words));
  if (auto found = known.find(key)) return found;
  const nb::object site =
      nb::module_::import_("strideguard._guard.origins.sites").attr("site_of")(frame);
  return known.keep(key, std::make_shared<const KnownSite>(
                             KnownSite{code, site, nb::cast<std::uint64_t>(site.attr("serial")),
                                       static_cast<Part>(nb::cast<int>(site.attr("part")))}));
}

}  // namespace

Caller find_caller(nb::handle innermost) {
  constexpr int max_frames = 32;
  bool is_direct = true;
  nb::object frame =
      nb::borrow(innermost.is_none() ? reinterpret_cast<PyObject*>(PyEval_GetFrame()) : innermost);
  for (int depth = 0; frame.is_valid() && depth < max_frames; ++depth) {
    const std::shared_ptr<const KnownSite> known = site_of(frame);
    if (known->part == Part::launches || (known->part == Part::calls && is_direct))
      return {known->site, std::move(frame), known->serial, is_direct};
    is_direct &= known->part == Part::passes_on;
    frame = caller_of(frame);
  }
  return {};
}

void add_callers(detail::Key& key, const Caller& caller, nb::handle codes) {
  constexpr int max_callers = 4;  // As in _guard/origins/callers.py.
  nb::object frame = caller_of(caller.frame);
  for (int depth = 0; frame.is_valid() && depth < max_callers; ++depth) {
    const nb::object code = code_of(frame);
    key.add(reinterpret_cast<std::uintptr_t>(code.ptr()), instruction_of(frame));
    if (codes.is_valid()) nb::borrow<nb::list>(codes).append(code);
    frame = caller_of(frame);
  }
  key.add(max_callers);  // The key differs from the site's own even if there is no caller.
}

nb::object site_above_with_copies(const Caller& caller) {
  const nb::object frame = caller_of(caller.frame);
  if (!frame.is_valid()) return nb::none();
  const std::shared_ptr<const KnownSite> known = site_of(frame);
  if (!known->has_copies) known->has_copies = !nb::dict(known->site.attr("copies")).empty();
  return *known->has_copies ? known->site : nb::none();
}

Caller caller_at(nb::handle site) {
  return {.site = nb::borrow(site), .serial = nb::cast<std::uint64_t>(site.attr("serial"))};
}

}  // namespace strideguard::python
