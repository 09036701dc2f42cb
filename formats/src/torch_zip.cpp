#include "input/container.hpp"
#include "json.hpp"
#include "pickle/walk.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

std::endian find_byte_order(const Container& container, const std::string& folder) {
  const std::optional<std::size_t> found = container.find(folder + "byteorder");
  if (!found) return std::endian::little;
  const Bytes order = container.read_start(*found, 16);
  if (order.view != "little" && order.view != "big") {
    fail("its byte order is ", excerpt(order.view));
  }
  return order.view == "big" ? std::endian::big : std::endian::little;
}

StorageSource storages_in(const std::shared_ptr<const Container>& container, std::string folder,
                          std::endian byte_order) {
  return [container, folder = std::move(folder), byte_order](std::string_view key,
                                                             std::int64_t bytes) -> DumpStorage {
    const std::optional<std::size_t> found = container->find(concat(folder, key));
    if (!found) fail("storage ", excerpt(key), " is missing from the archive");
    const auto require = [key = excerpt(key), bytes](std::uint64_t size) {
      if (size >= static_cast<std::uint64_t>(bytes)) return;
      fail("storage ", key, " is truncated: it needs ", bytes, " bytes, and has ", size);
    };
    require(container->members()[*found].size);
    return {bytes, byte_order, [container, index = *found, require] {
              Bytes data = container->read(index, {});
              require(data.view.size());  // A file in a folder may have changed.
              return data;
            }};
  };
}

/// torch.serialization.skip_data leaves a hole with no checksum for each storage. Another program
/// may fill the holes later.
bool was_saved_without_data(const Container& container, const std::string& folder) {
  const std::vector<Container::Member>& members = container.members();
  const std::optional<std::size_t> pickle = container.find(folder + "data.pkl");
  if (!pickle || !members[*pickle].has_checksum) return false;
  const std::string storages = folder + "data/";
  bool has_hole = false;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (!members[i].name.starts_with(storages) || members[i].size == 0) continue;
    if (members[i].has_checksum) return false;
    const Bytes start = container.read_start(i, 256);
    if (start.view.find_first_not_of('\0') != std::string_view::npos) return false;
    has_hole = true;
  }
  return has_hole;
}

void reject_bad_start(std::string_view program) try {
  const Pickle start(program);
} catch (const Truncated&) {  // NOLINT(bugprone-empty-catch): the rest is still to come.
}

}  // namespace

Dump read_torch_folder(const std::shared_ptr<const Container>& container,
                       const std::string& folder) {
  const std::endian byte_order = find_byte_order(*container, folder);
  Dump dump{.format = Dump::Format::torch_zip};
  const auto read = [&](std::string_view name, const char* storages, std::string_view prefix) {
    const std::optional<std::size_t> found = container->find(concat(folder, name));
    if (!found) return false;
    const Bytes program = container->read(*found, reject_bad_start);
    collect_tensors(Pickle(program.view), program,
                    storages_in(container, folder + storages, byte_order), prefix, dump);
    return true;
  };
  if (!read(true_views_record, "data/", "")) read("data.pkl", "data/", "");
  // A frozen TorchScript module keeps its weights here.
  dump.torchscript = read("constants.pkl", "constants/", "constants");
  if (dump.torchscript) dump.pickled.reset();
  dump.skipped_data = was_saved_without_data(*container, folder);
  for (DumpStorage& storage : dump.storages) {
    if (dump.skipped_data) storage.read = nullptr;
  }
  if (const std::optional<std::size_t> found = container->find(concat(folder, launch_record))) {
    const Json launch = parse_json(container->read_start(*found, limits::contract_bytes).view);
    for (const auto& [key, value] : launch.items()) {
      if (value.is_string()) dump.launch[key] = value;
    }
  }
  return dump;
}

}  // namespace strideguard::detail
