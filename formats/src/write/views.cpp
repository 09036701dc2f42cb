#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include <strideguard/dump_writer.hpp>

#include "dtype_names.hpp"
#include "json.hpp"
#include "values/elements.hpp"
#include "values/numbers.hpp"
#include "write/losses.hpp"
#include "write/torch_archive.hpp"

namespace strideguard {
namespace detail {
namespace {

/// What a file can say of an address: each of its storages counts as aligned to this.
constexpr std::uintptr_t alignment = 256;
/// A known allocation is kept whole unless it is larger than this, and than four times its views.
constexpr std::uintptr_t small_allocation = 16 * limits::mib;

/// Memory that becomes one storage.
struct Region {
  Device device;
  /// How far its views lie past a multiple of their element's size. An offset cannot say that, so
  /// such views have storages of their own.
  std::uintptr_t skew;
  std::uintptr_t begin;
  std::uintptr_t end;
  std::vector<std::size_t> views;

  /// The address that the storage's first byte stands for. It has zeros from there to `begin`.
  std::uintptr_t start() const { return ((begin - skew) & -alignment) + skew; }
  std::int64_t bytes() const { return static_cast<std::int64_t>(end - start()); }
  auto place() const { return std::tuple(device.kind, device.index, skew); }
};

/// The memory to save for a view: never any outside an allocation that is known.
Region region_of(const View& view, std::size_t index) {
  Region region{view.device(),
                view.address() % view.element_size(),
                view.address() + view.byte_range().begin,
                view.address() + view.byte_range().end,
                {index}};
  if (!view.storage()) return region;
  const auto begin = reinterpret_cast<std::uintptr_t>(view.storage()->begin);
  const std::uintptr_t end = begin + view.storage()->bytes;
  if (!view.is_in_bounds() ||
      end - begin <= std::max(small_allocation, 4 * (region.end - region.begin))) {
    region.begin = begin;
    region.end = end;
  }
  return region;
}

/// Views whose memory meets share a region. Null and empty ones have none.
std::vector<Region> find_regions(std::span<const View> views) {
  std::vector<Region> apart;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i].data() != nullptr && !views[i].empty()) apart.push_back(region_of(views[i], i));
  }
  std::ranges::sort(apart, {},
                    [](const Region& region) { return std::pair(region.place(), region.begin); });
  std::vector<Region> merged;
  for (const Region& region : apart) {
    if (merged.empty() || merged.back().place() != region.place() ||
        merged.back().end <= region.begin) {
      merged.push_back(region);
    } else {
      merged.back().end = std::max(merged.back().end, region.end);
      merged.back().views.push_back(region.views.front());
    }
  }
  return merged;
}

/// Through the kernel where it allows that, so that a wrong address is an error and no crash.
void read_own_memory(std::span<char> space, const void* from) {
  const iovec target{space.data(), space.size()};
  const iovec source{const_cast<void*>(from), space.size()};
  const ssize_t count = process_vm_readv(getpid(), &target, 1, &source, 1, 0);
  if (count == std::ssize(space)) return;
  if (count >= 0 || errno == EFAULT)
    fail("a view that is said to be on the host cannot be read there");
  std::memcpy(space.data(), from, space.size());
}

Payload payload_of(const Region& region, const Fetch& fetch) {
  return {region.bytes(), [&region, &fetch]() -> Stream {
            return [&region, &fetch, at = region.start()](std::span<char> space) mutable {
              const std::size_t count =
                  std::min(space.size(), at < region.begin ? region.begin - at : region.end - at);
              const void* from = reinterpret_cast<const void*>(at);
              if (at < region.begin) {
                std::memset(space.data(), 0, count);
              } else if (region.device == Device::host()) {
                read_own_memory(space.first(count), from);
              } else {
                fetch(region.device, space.data(), from, static_cast<std::int64_t>(count));
              }
              at += count;
              return count;
            };
          }};
}

/// For a view that PyTorch cannot have as it is: its values in the order of their indices.
Payload dense_copy(Payload storage, DumpTensor tensor) {
  tensor.storage = 0;
  tensor.conj = tensor.neg = false;
  const Dump dump{.storages = {{.bytes = storage.bytes}}};
  return {
      paper_view(dump, tensor).bytes(), [storage = std::move(storage), tensor, dump]() -> Stream {
        std::string bytes(storage.bytes, '\0');
        fill(storage.open(), bytes);
        const Bytes data = own(std::move(bytes));
        return [data, elements = Elements(dump, tensor, data.view, Elements::Order::of_indices)](
                   std::span<char> space) mutable { return elements.read(space); };
      }};
}

bool is_reversed(const DumpTensor& tensor) {
  return std::ranges::any_of(*tensor.strides, [](std::int64_t stride) { return stride < 0; });
}

class ViewWriter {
 public:
  ViewWriter(std::span<const View> views, const ViewDumpOptions& options)
      : views_(views), options_(options), regions_(find_regions(views)) {
    Keys keys(losses_);
    for (const View& view : views) {
      tensors_.push_back(describe(view, keys.for_name(view.name(), concat(tensors_.size()))));
    }
  }

  std::vector<std::string> write(const std::filesystem::path& path) {
    loadable_ = tensors_;
    const bool has_values = fits();
    if (has_values) {
      for (const Region& region : regions_) store(region);
    } else {
      losses_.add("No values are saved, nor sharing or offsets");
    }
    for (std::size_t i = 0; i < views_.size(); ++i) {
      if (!tensors_[i].storage) store_nothing(i, has_values);
    }
    std::string true_views = archive_.pickle_dict(tensors_);
    std::string loadable = archive_.pickle_dict(loadable_);
    const bool differ = loadable != true_views;
    archive_.add_pickle("data.pkl", std::move(loadable));
    if (differ) archive_.add_pickle(true_views_record, std::move(true_views));
    if (!options_.launch.empty()) archive_.add_pickle(launch_record, json_text(options_.launch));
    archive_.write(path);
    return losses_.sentences();
  }

 private:
  DumpTensor describe(const View& view, std::string name) {
    Dtype dtype = stored_dtype(view.dtype());
    if (dtype == Dtype::quint4x2 || dtype == Dtype::quint2x4) dtype = Dtype::uint8;
    if (dtype != view.dtype()) losses_.add("Saved as plain integers, as a view has no scale", name);
    if (const std::optional<Dtype> carrier = carrier_in_torch(dtype)) {
      dtype = *carrier;
      losses_.add(concat("Saved as ", dtype, " with the same bits, as its own dtype is not known"),
                  name);
    }
    return {.name = std::move(name),
            .dtype = dtype,
            .shape = view.shape(),
            .strides = view.strides(),
            .conj = view.is_conj(),
            .neg = view.is_neg()};
  }

  bool fits() const {
    std::int64_t left = options_.max_bytes;
    for (const Region& region : regions_) {
      for (const std::size_t i : region.views) {
        if (left >= 0 && is_reversed(tensors_[i])) left -= views_[i].bytes();
      }
      if (left < region.bytes()) return false;
      left -= region.bytes();
    }
    return true;
  }

  void store(const Region& region) {
    if (region.device != Device::host() && !options_.fetch) {
      throw InvalidArgument(concat(tensors_[region.views.front()].name, " is on ", region.device,
                                   ", and there is no way to fetch it"));
    }
    std::optional<Dtype> dtype = tensors_[region.views.front()].dtype;
    for (const std::size_t i : region.views) {
      if (tensors_[i].dtype != dtype) dtype.reset();
    }
    const Payload memory = payload_of(region, options_.fetch);
    const std::size_t storage = archive_.add_storage(memory, dtype);
    for (const std::size_t i : region.views) {
      DumpTensor& tensor = tensors_[i];
      const auto offset = static_cast<std::int64_t>(views_[i].address() - region.start());
      tensor.storage = storage;
      tensor.offset = offset / views_[i].element_size();
      loadable_[i] = tensor;
      if (region.skew != 0) {
        losses_.add(
            "Saved in a separate storage, as its address was not a multiple of its element size",
            tensor.name);
      }
      if (!views_[i].is_in_bounds()) {
        losses_.add("torch.load gives no values, as it reaches beyond its allocation", tensor.name);
        loadable_[i].kind = DumpTensor::Kind::meta;
        straighten(loadable_[i]);
      } else if (is_reversed(tensor)) {
        losses_.add("torch.load gives a contiguous copy, as PyTorch has no negative strides",
                    tensor.name);
        loadable_[i].storage = archive_.add_storage(dense_copy(memory, tensor), tensor.dtype);
        straighten(loadable_[i]);
      }
    }
  }

  void store_nothing(std::size_t i, bool others_have_values) {
    DumpTensor& tensor = tensors_[i];
    if (views_[i].empty()) {
      tensor.storage = archive_.add_storage({}, tensor.dtype);
    } else {
      tensor.kind = DumpTensor::Kind::meta;
      if (others_have_values) losses_.add("Saved without values, as it is null", tensor.name);
    }
    loadable_[i] = tensor;
    straighten(loadable_[i]);
  }

  static void straighten(DumpTensor& tensor) {
    if (!is_reversed(tensor)) return;
    tensor.strides = contiguous_strides(tensor.shape);
    tensor.offset = 0;
  }

  std::span<const View> views_;
  const ViewDumpOptions& options_;
  std::vector<Region> regions_;
  Losses losses_;
  TorchArchive archive_;
  std::vector<DumpTensor> tensors_;   ///< As they are.
  std::vector<DumpTensor> loadable_;  ///< As near to that as PyTorch allows.
};

}  // namespace
}  // namespace detail

std::vector<std::string> write_views(const std::filesystem::path& path, std::span<const View> views,
                                     const ViewDumpOptions& options) {
  return detail::ViewWriter(views, options).write(path);
}

}  // namespace strideguard
