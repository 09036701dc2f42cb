#include <nanobind/stl/map.h>

#include <strideguard/detail/text.hpp>
#include <strideguard/stats.hpp>

#include "allocator.hpp"
#include "arguments.hpp"
#include "backend.hpp"

// The launcher's own flow, with a Python function in place of the kernel.

namespace strideguard::python {
namespace {

class CallingBack final : public Backend {
 public:
  CallingBack(const Contract& contract, const Arguments& arguments, nb::handle site)
      : Backend(device_of(nb::cast<int>(site.attr("device")))),
        contract_(contract),
        arguments_(arguments),
        site_(site) {}

  bool is_capturing(Stream) const override { return nb::cast<bool>(site_.attr("is_capturing")()); }

  void copy(Device device, const View& destination, const View& source,
            Stream stream) const override {
    if (device == Device::host() || has_gpu()) {
      return Backend::copy(device, destination, source, stream);
    }
    // A build without CUDA, or a driver too old for it, can still repair what is on a GPU.
    site_.attr("copy")(HeldView{destination}, HeldView{source});
  }

  void replace(std::size_t position, const View& copy) const override {
    changes_[nb::int_(position)] = HeldView{copy};
  }

  void run(const detail::Function&, Device, const LaunchConfig&, void**) const override {
    for (std::size_t position = 0; position < arguments_.size(); ++position) {
      const std::optional<std::int64_t> value = arguments_.replaced(contract_, position);
      if (value) changes_[nb::int_(position)] = *value;
    }
    site_.attr("run")(changes_);
  }

 private:
  const Contract& contract_;
  const Arguments& arguments_;
  nb::handle site_;
  nb::dict changes_;
};

void launch(const Contract& contract, const nb::list& values, nb::handle site,
            std::uintptr_t identity, nb::handle grid, nb::handle block,
            std::optional<std::string_view> policy, std::optional<std::int64_t> max_copy_bytes,
            const std::pair<nb::bytes, int>& where) {
  Arguments arguments;
  arguments.add_all(values);
  const CallingBack backend(contract, arguments, site);
  const nb::object allocate = site.attr("allocate");
  LibraryAllocator allocator(allocate);
  const LaunchConfig config{.grid = extents_of(grid),
                            .block = extents_of(block),
                            .stream = stream_of(nb::cast<std::uintptr_t>(site.attr("stream"))),
                            .policy = policy ? std::optional(policy_named(*policy)) : std::nullopt,
                            .max_copy_bytes = max_copy_bytes,
                            .allocator = &allocator,
                            .where = {where.first.c_str(), where.second}};
  const detail::Function function{.backend = &backend,
                                  .address = reinterpret_cast<const void*>(identity),
                                  .name = contract.kernel()};
  void** const slots = arguments.slots();
  detail::launch(function, arguments.call(contract), config, {slots, slots});
}

std::map<std::string, Sizes> counts_by_kernel() {
  std::map<std::string, Sizes> counts;
  for (const auto& [kernel, stats] : copy_stats()) {
    for (const CopyCounts& each : {stats.direct, stats.captured}) {
      counts[kernel].insert(counts[kernel].end(), {each.launches, each.copies, each.bytes});
    }
  }
  return counts;
}

}  // namespace

Policy policy_named(std::string_view name) {
  if (const std::optional<Policy> policy = parse_policy(name)) return *policy;
  throw InvalidArgument(
      detail::concat("a policy is refuse, copy, warn or off, not ", detail::excerpt(name)));
}

void bind_launch(nb::module_& module) {
  using nb::arg;
  module.def("launch", launch, arg("contract"), arg("values"), arg("site"), nb::kw_only(),
             arg("identity"), arg("grid").none(), arg("block").none(), arg("policy").none(),
             arg("max_copy_bytes").none(), arg("where"));
  module.def("require_policy", [](std::string_view name) { policy_named(name); });
  module.def("default_policy", [] { return to_string(default_policy()); });
  module.def("copy_stats", counts_by_kernel);
  module.def("reset_copy_stats", reset_copy_stats);
}

}  // namespace strideguard::python
