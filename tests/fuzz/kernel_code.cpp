// A libFuzzer target for PTX and for the binaries that hold it. Each kernel that can be read is
// also judged for one launch.

#include <deque>

#include <strideguard/ir/binary.hpp>
#include <strideguard/ir/judge.hpp>

namespace strideguard::ir {
namespace {

void judge_once(const Summary& summary) {
  std::deque<View> views;
  std::vector<Argument> arguments;
  for (const Formal& formal : summary.parameters) {
    Argument& argument = arguments.emplace_back();
    if (formal.kind == Formal::Kind::integer) argument = 24;
    if (formal.kind != Formal::Kind::pointer) continue;
    const Dims strides{views.size() % 2 == 0 ? 24 : 48, 1};
    argument = views.emplace_back(reinterpret_cast<void*>(arguments.size() << 32), Dtype::float32,
                                  Dims{5, 24}, strides, Device::host());
  }
  judge(summary, {.grid = {5, 1, 1}, .block = {32, 1, 1}, .arguments = arguments});
}

void examine_ptx(std::string_view ptx) {
  for (const std::string& symbol : kernels_in(ptx)) judge_once(summarize_ptx(ptx, symbol));
}

void examine_binary(std::string_view bytes) {
  const BinaryIndex index = index_binary(bytes);
  for (const PtxEntry& entry : index.entries) {
    for (const std::string& symbol : kernels_in(entry.text()))
      find_ptx(index, symbol, entry.architecture);
  }
}

}  // namespace
}  // namespace strideguard::ir

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace ir = strideguard::ir;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    (ir::is_binary(bytes) ? ir::examine_binary : ir::examine_ptx)(bytes);
  } catch (const strideguard::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is an answer.
  }
  return 0;
}
