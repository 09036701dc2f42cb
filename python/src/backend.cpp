#include "backend.hpp"

#include <strideguard/detail/conversion.hpp>

#include "gpus.hpp"
#include "torch.hpp"

namespace strideguard::python {

const detail::Wording& SourceBackend::wording() const {
  static constexpr std::array both{python_wording(false), python_wording(true)};
  return both[refuses_by_itself(source_) ? 1 : 0];
}

bool refuses_by_itself(nb::handle source) {
  return source.attr("own_settings")[0].equal(nb::str("refuse"));
}

void take_settings(nb::handle source, LaunchConfig& config) {
  using Settings = std::pair<std::optional<std::string>, std::optional<std::int64_t>>;
  const auto [policy, limit] = nb::cast<Settings>(source.attr("settings")());
  if (policy) config.policy = policy_named(*policy);
  config.max_copy_bytes = limit;
}

SourceLine callers_line(nb::handle source, nb::object& file) {
  const auto [name, line] = nb::cast<std::pair<nb::bytes, int>>(source.attr("caller")());
  file = name;
  return {name.c_str(), line};
}

nb::handle SourceBackend::scratch() const {
  if (!scratch_.is_valid()) scratch_ = source_.attr("scratch")(number_of(device_));
  return scratch_;
}

void SourceBackend::complete(LaunchConfig& config) const {
  take_settings(source_, config);
  config.allocator = &allocator_;
  const std::optional<Stream> stream = is_torch_ ? torch_stream(device_) : std::nullopt;
  is_native_ = stream.has_value();
  config.stream =
      stream ? *stream : stream_of(nb::cast<std::uintptr_t>(scratch().attr("stream")()));
}

SourceLine SourceBackend::caller(const LaunchConfig&) const { return callers_line(source_, file_); }

bool SourceBackend::is_capturing(Stream stream) const {
  if (is_native_) return device_ != Device::host() && detail::is_capturing(stream);
  return nb::cast<bool>(scratch().attr("is_capturing")());
}

void* SourceBackend::allocate(const detail::Stage& stage) const {
  constexpr std::int64_t torch_alignment = 64;  // On the host. A GPU's memory has more.
  // A tensor of its own has no room for the padding of its last row.
  if (!is_native_ || stage.align > torch_alignment || stage.copy.empty() ||
      stage.bytes != stage.copy.byte_range().size() || !is_read_natively(stage.copy.dtype())) {
    copies_.emplace_back();
    return nullptr;
  }
  const std::optional<TorchTensor> made = read_tensor(copies_.emplace_back(
      torch_empty(stage.copy.shape(), stage.copy.strides(), stage.copy.dtype(), device_)));
  if (!made) copies_.back().reset();  // This PyTorch cannot be read natively.
  return made ? made->described.data : nullptr;
}

void SourceBackend::require_checkable(const detail::Launch& launch,
                                      const detail::Decision& decision) const {
  if (decision.is_refused) return;
  for (const detail::Stage& stage : decision.stages) {
    const Dtype own = stage.original.dtype();
    const Dtype wanted = stage.copy.dtype();
    const bool is_checked_in = stage.copy_in && detail::needs_value_check(own, wanted);
    const bool is_checked_out = stage.write_back && detail::needs_value_check(wanted, own);
    if ((!is_checked_in && !is_checked_out) || has_own_kernels(device_)) continue;
    const Finding finding{
        .rule = Rule::dtype,
        .message = detail::concat("strideguard cannot check on ", detail::device_text(device_),
                                  " that each value fits ", is_checked_in ? wanted : own,
                                  ", since its own kernels do not run there."),
        .fix = detail::concat("pass a tensor of ", wanted,
                              ", or guard the function that launches it")};
    throw Refusal(detail::concat(detail::printable(launch.function.name), ": launch refused"),
                  {launch.call.about(stage.positions.front(), finding)});
  }
}

nb::object SourceBackend::array_of(std::size_t index, const detail::Stage& stage,
                                   const void* slot) const {
  if (copies_[index].is_valid()) return copies_[index];
  detail::Stage placed = stage;
  placed.move_to(*static_cast<const std::uintptr_t*>(slot));
  return scratch().attr("array")(HeldView{placed.copy});
}

void SourceBackend::copy(Device device, const View& destination, const View& source,
                         Stream stream) const {
  if (has_own_kernels(device)) return detail::Backend::copy(device, destination, source, stream);
  scratch().attr("library").attr("copy")(HeldView{destination}, HeldView{source});
}

void SourceBackend::copy_changes(Device device, const View& destination, const View& source,
                                 const View& baseline, Stream stream) const {
  if (has_own_kernels(device)) {
    return detail::Backend::copy_changes(device, destination, source, baseline, stream);
  }
  scratch().attr("library").attr("copy_changes")(HeldView{destination}, HeldView{source},
                                                 HeldView{baseline});
}

}  // namespace strideguard::python
