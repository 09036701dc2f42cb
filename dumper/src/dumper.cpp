#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include <strideguard/copy.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/dumper.hpp>

namespace strideguard {
namespace {

namespace fs = std::filesystem;
using detail::concat;
using Options = std::map<std::string, std::string>;

std::vector<std::string> write_values(const fs::path& path, std::span<const View> views,
                                      Stream stream, std::int64_t max_bytes,
                                      const Options& launch = {}) {
  const auto fetch = [stream](Device device, void* to, const void* from, std::int64_t bytes) {
    detail::fetch(device, to, from, bytes, stream);
  };
  return write_views(path, views, {fetch, max_bytes, launch});
}

std::vector<std::string> write_layouts(const fs::path& path, std::span<const View> views,
                                       const Options& launch = {}) {
  return write_views(path, views, {.max_bytes = 0, .launch = launch});
}

/// "ops_add_float-4021-0.pt", which does not exist yet.
fs::path fresh_path(const fs::path& folder, std::string_view kernel) {
  static std::atomic<int> number = 0;
  const auto is_plain = [](char c) {
    return (c >= '0' && c <= '9') || (detail::lower_case(c) >= 'a' && detail::lower_case(c) <= 'z');
  };
  std::string stem;
  for (const char c : kernel.substr(0, 100)) {
    if (is_plain(c) || (!stem.empty() && stem.back() != '_')) stem += is_plain(c) ? c : '_';
  }
  if (stem.ends_with('_')) stem.pop_back();
  // In a container, each run has the same process id.
  fs::path path;
  do {
    path = folder / concat(stem.empty() ? "kernel" : stem, "-", getpid(), "-", number++, ".pt");
  } while (fs::exists(path));
  return path;
}

std::string save(const RefusedLaunch& launch, const fs::path& folder, std::int64_t max_bytes) {
  fs::create_directories(folder);
  const fs::path path = fresh_path(folder, launch.kernel);
  std::string why_not = "the stream is being captured";
  if (!launch.is_captured) {
    // The launch was refused, so a view may well be wrong about where its memory is.
    try {
      if (launch.device != Device::host()) synchronize(launch.stream);
      std::string remark = concat("its tensors are in ", path.string());
      for (const std::string& loss :
           write_values(path, launch.tensors, launch.stream, max_bytes, launch.options)) {
        remark += concat(remark.ends_with('.') ? " " : ". ", loss);
      }
      return remark;
    } catch (const Error& error) {
      why_not = error.what();
    }
  }
  write_layouts(path, launch.tensors, launch.options);
  return concat("its tensors are in ", path.string(), ", without values: ", why_not);
}

}  // namespace

std::vector<std::string> dump_tensors(const fs::path& path, const std::vector<View>& views,
                                      Stream stream) {
  const auto is_on_gpu = [](const View& view) { return view.device() != Device::host(); };
  if (stream != nullptr || std::ranges::any_of(views, is_on_gpu)) {
    if (detail::is_capturing(stream)) return write_layouts(path, views);
    synchronize(stream);
  }
  return write_values(path, views, stream, INT64_MAX);
}

void dump_on_refusal(const fs::path& folder, DumpLimits limits) {
  const auto refusals = std::make_shared<std::atomic<std::int64_t>>(0);
  const fs::path absolute = fs::absolute(folder.empty() ? "." : folder);
  set_refusal_handler([=](const RefusedLaunch& launch) -> std::string {
    if ((*refusals)++ >= limits.files) return {};
    try {
      return save(launch, absolute, limits.bytes);
    } catch (const std::exception& error) {
      return concat("its tensors could not be saved in ", absolute.string(), ": ", error.what());
    }
  });
}

}  // namespace strideguard
