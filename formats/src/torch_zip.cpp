#include "pickle_walk.hpp"
#include "readers.hpp"
#include "zip.hpp"

namespace strideguard::detail {
namespace {

using Members = std::map<std::string, ZipMember>;

constexpr std::string_view pickle_name = "data.pkl";

/// The folder, with its slash, that holds data.pkl: the file's name when it was saved.
std::string find_folder(const Members& members) {
  std::vector<std::string> folders;
  for (const auto& [name, member] : members) {
    if (name == pickle_name || name.ends_with(concat("/", pickle_name))) {
      folders.push_back(name.substr(0, name.size() - pickle_name.size()));
    }
  }
  if (folders.size() == 1) return folders.front();
  if (folders.size() > 1) {
    fail("the zip archive holds several dumps; unpack it, and zip each folder alone");
  }
  if (members.empty()) fail("the zip archive is empty");
  const std::string& first = members.begin()->first;
  fail(first.ends_with(".npy") ? "it is a NumPy .npz archive"
                               : "it is a zip archive that torch.save did not write",
       "; unpack it, and name the files in it, such as ", excerpt(first));
}

std::endian find_byte_order(const Members& members, const std::string& folder) {
  const auto found = members.find(folder + "byteorder");
  if (found == members.end()) return std::endian::little;
  const Bytes order = found->second.read(1024);
  if (order.view != "little" && order.view != "big") {
    fail("its byte order is ", excerpt(order.view));
  }
  return order.view == "big" ? std::endian::big : std::endian::little;
}

/// Reads `stem`.pkl, whose storages are in the folder `stem`.
void read_pickle(const Members& members, const std::string& stem, std::endian byte_order,
                 std::string_view prefix, Dump& dump) {
  const auto find_storage = [&](std::string_view key, std::int64_t bytes) -> DumpStorage {
    const auto found = members.find(concat(stem, "/", key));
    if (found == members.end()) fail("storage ", excerpt(key), " is missing from the archive");
    const ZipMember& member = found->second;
    if (member.size < static_cast<std::uint64_t>(bytes)) {
      fail("storage ", excerpt(key), " is truncated: it needs ", bytes, " bytes, and has ",
           member.size);
    }
    return {bytes, byte_order, [member] { return member.read(limits::in_memory_bytes); }};
  };
  const Bytes program = members.at(stem + ".pkl").read(limits::inflated_pickle_bytes);
  const Pickle pickle(program.view);
  TensorReader reader(dump, find_storage, program.owner);
  collect_tensors(pickle, prefix, reader, dump);
}

}  // namespace

Dump read_torch_zip(const Bytes& contents) {
  const Members members = list_zip(contents);
  const std::string folder = find_folder(members);
  const std::endian byte_order = find_byte_order(members, folder);
  Dump dump{.format = Dump::Format::torch_zip};
  read_pickle(members, folder + "data", byte_order, "", dump);
  // A frozen TorchScript module keeps its weights here.
  if (members.contains(folder + "constants.pkl")) {
    read_pickle(members, folder + "constants", byte_order, "constants.", dump);
  }
  return dump;
}

}  // namespace strideguard::detail
