#include "torch_legacy.hpp"

#include "pickle/walk.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// The first pickle holds just this number.
bool is_legacy(std::string_view contents) {
  constexpr std::string_view magic_number = "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  return contents.substr(0, 32).find(magic_number) != std::string_view::npos;
}

Dump read_legacy(const Bytes& contents) {
  const LegacyFile file(contents);
  if (is_legacy(file.rest())) fail("it holds several saves in a row; give each a file of its own");
  Dump dump{.format = Dump::Format::torch_legacy};
  collect_tensors(file.object(), file.program(), file.storages(), "", dump);
  return dump;
}

/// A pickle may be anything, so one that cannot be parsed is taken for no dump.
std::unique_ptr<const Pickle> parse_plain(std::string_view program) try {
  return std::make_unique<const Pickle>(program);
} catch (const Truncated&) {
  throw;
} catch (const FormatError& error) {
  throw NotADump(error.what());
}

Dump read_plain_pickle(const Bytes& contents) {
  const std::unique_ptr<const Pickle> pickle = parse_plain(contents.view);
  Dump dump{.format = Dump::Format::pickle};
  collect_tensors(*pickle, contents, {}, "", dump);
  if (contents.view.substr(pickle->bytes()).starts_with('\x80')) {
    fail("it holds several pickles in a row; give each a file of its own");
  }
  if (dump.tensors.empty()) fail<NotADump>("it is a Python pickle that holds no tensors");
  return dump;
}

}  // namespace

LegacyFile::LegacyFile(const Bytes& contents) : rest_(contents.view) {
  if (!is_legacy(rest_)) fail("a storage is not in torch.save's legacy form");
  take_pickle();
  if (const std::int64_t version = take_pickle()->root().as_integer(); version != 1001) {
    fail("version ", version, " of torch.save's legacy form is unknown");
  }
  take_pickle();  // The saving machine's byte order, though the data is always little-endian.
  program_ = {rest_, contents.owner};
  object_ = take_pickle();
  const std::unique_ptr<const Pickle> keys = take_pickle();

  // Each storage starts with a count of its elements, and only the object says how large they are.
  std::map<std::string_view, std::int64_t> element_sizes;
  for (const PickleNode& node : object_->nodes()) {
    if (node.kind != PickleNode::Kind::persistent || node.arguments->at(0).text != "storage")
      continue;
    const StorageId id(node);
    element_sizes.emplace(id.key, info(id.dtype).size);
  }
  for (const PickleNode* item : keys->root().items) {
    const std::string_view key = item->as_text();
    const auto element = element_sizes.find(key);
    if (element == element_sizes.end()) fail("storage ", excerpt(key), " has no known type");
    const std::string part = concat("storage ", excerpt(key));
    const std::size_t begin = contents.view.size() - rest_.size() + 8;
    require_bytes(contents.view.size(), begin, part);
    const auto count = static_cast<std::int64_t>(little_endian(rest_, 8));
    const std::int64_t bytes = storage_bytes(count, element->second);
    require_bytes(contents.view.size(), begin + bytes, part);
    data_[key] = rest_.substr(8, bytes);
    rest_.remove_prefix(8 + bytes);
  }
}

std::unique_ptr<const Pickle> LegacyFile::take_pickle() {
  auto pickle = std::make_unique<const Pickle>(rest_);
  rest_.remove_prefix(pickle->bytes());
  return pickle;
}

StorageSource LegacyFile::storages() const {
  return [this](std::string_view key, std::int64_t bytes) -> DumpStorage {
    const auto found = data_.find(key);
    if (found == data_.end()) fail("storage ", excerpt(key), " is missing from the file");
    if (std::ssize(found->second) != bytes) {
      fail("storage ", excerpt(key), " should have ", bytes, " bytes, and has ",
           found->second.size());
    }
    return {.bytes = bytes, .read = reader_of({found->second, program_.owner})};
  };
}

Dump read_pickles(const Bytes& contents) {
  return is_legacy(contents.view) ? read_legacy(contents) : read_plain_pickle(contents);
}

}  // namespace strideguard::detail
