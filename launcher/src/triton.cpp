#include <algorithm>
#include <array>

#include <strideguard/buffer.hpp>
#include <strideguard/detail/text.hpp>

#include "config_rule.hpp"
#include "library.hpp"
#include "messages.hpp"

namespace strideguard::detail {
namespace {

constexpr std::int64_t warp_threads = 32;
constexpr std::size_t max_parameters = 256;

class TritonBackend final : public Adapter {
 public:
  TritonBackend(const LoadedFunction& kernel, std::size_t parameters,
                const TritonMetadata& metadata)
      : Adapter(kernel.function),
        owner_(kernel.owner),
        parameters_(parameters),
        metadata_(metadata),
        // Triton has chosen the rest, so a launch may ask for none of it.
        limits_{.shared_bytes = 0,
                .cluster_blocks = 1,
                .fixed_threads = metadata.num_warps * warp_threads,
                .blocks_per_program = metadata.num_ctas} {}

  const LaunchLimits& limits(const Function&, Device) const override { return limits_; }

  /// The judge takes a grid to count blocks.
  std::uint64_t code_serial(const Function& function, Device device) const override {
    return metadata_.num_ctas == 1 ? Adapter::code_serial(function, device) : 0;
  }

  void run(const Function& function, Device device, const LaunchConfig& given,
           void** values) const override {
    const LaunchConfig config = completed(given);
    const LaunchLimits& of_device = Adapter::limits(function, device);
    if (!is_plainly_valid(config, of_device)) {
      std::vector<Finding> findings;
      check_config(config, of_device, findings);
      if (!findings.empty()) throw Refusal(headline(function, config, "launch refused"), findings);
    }

    const Buffer global = scratch(metadata_.global_scratch_size, device, config);
    const Buffer profile = scratch(metadata_.profile_scratch_size, device, config);
    std::array<void*, triton_hidden_parameters> hidden{global.data(), profile.data()};
    std::array<void*, max_parameters + triton_hidden_parameters> all;
    void** next = std::copy_n(values, parameters_, all.begin());
    for (void*& pointer : hidden) *next++ = static_cast<void*>(&pointer);
    Adapter::run(function, device, config, all.data());
  }

 private:
  LaunchConfig completed(LaunchConfig config) const {
    config.grid.x *= metadata_.num_ctas;
    config.block = limits_.fixed_threads;
    config.cluster.reset();
    if (metadata_.num_ctas > 1) config.cluster = metadata_.num_ctas;
    config.shared_bytes = metadata_.shared;
    config.cooperative = config.cooperative || metadata_.launch_cooperative_grid;
    return config;
  }

  static Buffer scratch(std::int64_t bytes_per_block, Device device, const LaunchConfig& config) {
    std::int64_t bytes = 0;
    if (__builtin_mul_overflow(volume(config.grid), bytes_per_block, &bytes)) {
      throw InvalidArgument("the scratch memory of so large a grid overflows 64 bits");
    }
    return {bytes, device, config.stream, config.allocator};
  }

  std::shared_ptr<const void> owner_;
  std::size_t parameters_;
  TritonMetadata metadata_;
  LaunchLimits limits_;
};

}  // namespace

LoadedFunction as_triton(const LoadedFunction& kernel, std::size_t parameters,
                         const TritonMetadata& metadata) {
  const auto require = [&](std::string_view key, std::int64_t value, std::int64_t least,
                           std::int64_t most) {
    if (value >= least && value <= most) return;
    throw InvalidArgument(printable(
        concat(metadata.name, ": ", key, " must be from ", least, " to ", most, ", not ", value)));
  };
  require("num_warps", metadata.num_warps, 1, of_every_gpu.threads / warp_threads);
  require("num_ctas", metadata.num_ctas, 1, of_every_gpu.cluster_blocks);
  require("shared", metadata.shared, 0, of_every_gpu.shared_bytes);
  require("global_scratch_size", metadata.global_scratch_size, 0, INT32_MAX);
  require("profile_scratch_size", metadata.profile_scratch_size, 0, INT32_MAX);
  require("the number of parameters", static_cast<std::int64_t>(parameters), 0, max_parameters);
  const auto backend = std::make_shared<const TritonBackend>(kernel, parameters, metadata);
  return {backend->function(), backend};
}

}  // namespace strideguard::detail
