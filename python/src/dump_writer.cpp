#include <nanobind/stl/map.h>

#include <cstring>
#include <utility>

#include <strideguard/dump_writer.hpp>

#include "binding.hpp"

// The module strideguard._dump_writer. It is apart from _core so that only a program which writes a
// dump loads libzip.

namespace strideguard::python {
namespace {

/// Writes views whose memory `fetch` gives as bytes, and returns what the file could not take.
/// `options` describe their launch, if they have one.
std::vector<std::string> write_named_views(
    const nb::bytes& path, const std::vector<std::pair<std::string, HeldView>>& named,
    const std::map<std::string, std::string>& options, nb::handle fetch) try {
  std::vector<View> views;
  views.reserve(named.size());
  for (const auto& [name, held] : named) views.push_back(held.view.named(name));
  const auto from_python = [&](Device device, void* to, const void* from, std::int64_t bytes) {
    const HeldView source{View(from, Dtype::uint8, {bytes}, {1}, device)};
    std::memcpy(to, nb::cast<nb::bytes>(fetch(source)).c_str(), bytes);
  };
  return write_views(path.c_str(), views, {.fetch = from_python, .launch = options});
} catch (const Error& error) {
  PyErr_Format(PyExc_OSError, "%s", error.what());
  throw nb::python_error();
}

}  // namespace
}  // namespace strideguard::python

NB_MODULE(_dump_writer, module) {  // NOLINT(performance-unnecessary-value-param)
  module.def("write_views", strideguard::python::write_named_views);
}
