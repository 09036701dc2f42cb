#include "kernel_code.hpp"

#include <strideguard/detail/key.hpp>
#include <strideguard/detail/mapped_file.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/ir/binary.hpp>

#include "messages.hpp"

namespace strideguard::detail {
namespace {

constexpr std::size_t max_summaries = 16384;
constinit ProcessState<Cache<const std::shared_ptr<const ir::Summary>, max_summaries>> summaries;

/// PTX for another architecture will not do, since `__CUDA_ARCH__` may have chosen other code.
std::string ptx_in(std::string_view code, const CodeSource& source) {
  if (!ir::is_binary(code)) return std::string(code);
  std::optional<std::string> ptx =
      ir::find_ptx(ir::index_binary(code), source.symbol, source.architecture);
  if (ptx) return std::move(*ptx);
  throw ir::UnreadableIr(concat("it has no PTX for compute_", source.architecture, ". ",
                                ir::how_to_keep_ptx.substr(0, ir::how_to_keep_ptx.size() - 1)));
}

ir::Summary read_summary(const CodeSource& source, const Call& call) {
  std::vector<ir::Field> pointers;
  for (std::size_t position = 0; position < call.size(); ++position) {
    if (call.parameters[position].is_tensor()) pointers.push_back({position, 0});
  }
  const std::string ptx = source.image ? ptx_in(*source.image, source)
                                       : ptx_in(MappedFile(source.file).bytes(), source);
  return ir::summarize_ptx(ptx, source.symbol, pointers);
}

}  // namespace

std::shared_ptr<const ir::Summary> summary_of(const Function& function, const Call& call,
                                              const LaunchConfig& config, Device device) {
  Key key;
  key.add(function.backend->code_serial(function, device));
  for (const Parameter& parameter : call.parameters) key.add(parameter.is_tensor());
  if (const auto known = summaries->find(key.bytes())) return *known;
  std::shared_ptr<const ir::Summary> summary;
  try {
    summary = std::make_shared<const ir::Summary>(
        read_summary(function.backend->code_source(function, device), call));
  } catch (const Error& error) {
    log_once({function.address, {}, "not judged", {}, Rule::layout, {}}, [&] {
      return printable(concat(
          headline(function, config, "launch not judged"),
          ". It is held to its contract alone, which covers no struct and no bare pointer, since ",
          error.what(), "."));
    });
  }
  summaries->keep(key.bytes(), std::make_shared<const std::shared_ptr<const ir::Summary>>(summary));
  return summary;
}

}  // namespace strideguard::detail
