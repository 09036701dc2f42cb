#include "torch_legacy.hpp"

#include "pickle/walk.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// The first pickle holds just this number.
bool is_legacy(std::string_view contents) {
  constexpr std::string_view magic_number = "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  constexpr std::size_t longest_opening = 13;  // The protocol, a frame, and the number's length.
  return contents.substr(0, longest_opening + magic_number.size()).find(magic_number) !=
         std::string_view::npos;
}

/// A pickle may be anything, so one is taken for a damaged dump only if it speaks of tensors.
[[noreturn]] void fail_as_damaged(std::string_view contents, const FormatError& error) {
  const auto mentions = [start = contents.substr(0, limits::mib)](std::string_view word) {
    return start.find(word) != std::string_view::npos;
  };
  if (mentions("joblib.numpy_pickle")) fail<NotADump>("it was saved by joblib, which is not read");
  if (mentions("torch._utils") || mentions("core.multiarray") || mentions("core.numeric")) {
    throw FormatError(error.what());
  }
  throw NotADump(error.what());
}

Pickle parse_plain(std::string_view program) try {
  return Pickle(program);
} catch (const Truncated&) {
  throw;
} catch (const FormatError& error) {
  fail_as_damaged(program, error);
}

// Each of these reads one save, and leaves what follows it in `rest`.

Dump take_legacy(Bytes& rest) {
  const LegacyFile file(rest);
  Dump dump{.format = Dump::Format::torch_legacy};
  collect_tensors(file.object(), file.program(), file.storages(), "", dump);
  rest.view = file.rest();
  return dump;
}

Dump take_plain(Bytes& rest) {
  const Pickle pickle = parse_plain(rest.view);
  Dump dump{.format = Dump::Format::pickle};
  collect_tensors(pickle, rest, {}, "", dump);
  rest.view.remove_prefix(pickle.bytes());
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
  Bytes rest = contents;
  Dump dump = read_row([&] { return is_legacy(rest.view) ? take_legacy(rest) : take_plain(rest); },
                       [&] { return rest.view.starts_with('\x80'); });
  if (dump.format == Dump::Format::pickle && dump.tensors.empty()) {
    fail<NotADump>("it is a Python pickle that holds no tensors");
  }
  return dump;
}

}  // namespace strideguard::detail
