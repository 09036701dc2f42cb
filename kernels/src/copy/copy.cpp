#include "copy/host/copy.hpp"

#include <array>

#include <strideguard/copy.hpp>
#include <strideguard/detail/convert.hpp>
#include <strideguard/detail/make_finding.hpp>
#include <strideguard/overlap.hpp>

#include "common/executors.hpp"
#include "common/operands.hpp"

namespace strideguard {
namespace {

bool keeps_bits(const View& destination, const View& source) {
  return destination.dtype() == source.dtype() && destination.is_conj() == source.is_conj() &&
         destination.is_neg() == source.is_neg();
}

bool has_a_sign_bit(const DtypeInfo& type) {
  return type.is_number() && !type.is_integral() &&
         type.format.specials != detail::Specials::exponent_only;
}

}  // namespace

void copy(const View& destination, const View& source, Stream stream) {
  static const Contract contract(
      "copy", {out("destination").strided().dtype_variable("T"),
               in("source").strided().dtype_variable("T").may_alias("destination")});
  const std::array<Argument, 2> arguments{destination, source};
  const detail::Call call(contract, arguments);
  const Device device = detail::choose_device(call);

  std::vector<Finding> findings = detail::find_errors(call, device);
  const bool bitwise = keeps_bits(destination, source);
  const bool one_block = bitwise && destination.is_contiguous() && source.is_contiguous();
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.rule == Rule::alignment || (finding.rule == Rule::device && one_block) ||
           (finding.rule == Rule::lazy_flag && (bitwise || has_a_sign_bit(info(source.dtype()))));
  });
  if (source.shape() != destination.shape()) {
    findings.push_back(detail::wrong_shape(call, 0, source.shape()));
  } else if (detail::moves_packed_axis(source, destination.strides())) {
    findings.push_back(call.about(
        0, detail::make_error(Rule::layout,
                              "each byte packs several values along the source's fastest "
                              "axis, and this has another fastest axis.",
                              "unpack the values first")));
  }
  detail::refuse_if_any(contract.kernel(), std::move(findings));
  detail::wait_for_managed(call, device, stream);
  if (bitwise && same_elements(destination, source)) return;
  detail::copy_on(device, destination, source, stream);
}

namespace detail {

void copy_on(Device device, const View& destination, const View& source, Stream stream) {
  if (source.empty()) return;
  if (!keeps_bits(destination, source)) return convert_on(device, destination, source, stream);
  const CopyPlan plan = plan_copy(destination, source);
  if (device == Device::host()) {
    copy_on_host(plan);
  } else {
    copy_on_gpu(plan, stream);
  }
}

void fetch(Device device, void* destination, const void* source, std::int64_t bytes,
           Stream stream) {
  copy_on(device, View(destination, Dtype::uint8, {bytes}, {1}, Device::host()),
          View(source, Dtype::uint8, {bytes}, {1}, device), stream);
  if (device != Device::host()) synchronize(stream);
}

bool moves_packed_axis(const View& source, const Dims& destination_strides) {
  if (info(source.dtype()).kind != DtypeKind::packed) return false;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const bool was_fastest = source.strides()[axis] == 1;
    if (stride_matters(source, axis) && was_fastest != (destination_strides[axis] == 1)) {
      return true;
    }
  }
  return false;
}

}  // namespace detail
}  // namespace strideguard
