#include <algorithm>
#include <array>
#include <utility>

#include "input/container.hpp"
#include "input/file.hpp"
#include "json.hpp"
#include "readers.hpp"
#include "search/census.hpp"
#include "search/distributed_checkpoint.hpp"
#include "search/items.hpp"
#include "search/place.hpp"
#include "search/shard_index.hpp"
#include "search/signature.hpp"

// From a path to the dumps at it: through folders, archives and indexes to each format's reader.

namespace strideguard {
namespace detail {
namespace {

namespace fs = std::filesystem;

/// The files beside an index, by their paths from its folder.
struct Neighbours {
  std::function<Place(const std::string&)> place;
  std::function<Bytes(const std::string&)> read;
};

void require_json_size(std::string_view contents) {
  if (contents.size() <= limits::json_bytes) return;
  fail<NotADump>("it is too long: a layout file can have at most ",
                 bytes_text(limits::layout_file_bytes), ", and an index ",
                 bytes_text(limits::json_bytes));
}

/// The formats that are one file with nothing around it.
Dump read_plain(Signature signature, const Bytes& contents) {
  if (signature == Signature::npy) return read_npy(contents);
  return signature == Signature::pickle ? read_pickles(contents) : read_safetensors(contents);
}

/// Whatever is wrong with the start of a stream, apart from being only the start.
void vet_dump(std::string_view start) try {
  const Signature signature = find_signature(start);
  if (start.starts_with('[') && signature == Signature::json) {
    fail<NotADump>("it is a JSON list or a log, and not a layout file");
  }
  if (signature == Signature::json) return require_json_size(start);
  if (!is_wrapping(signature)) read_plain(signature, {start, {}});
} catch (const Truncated& rest_to_come) {
  if (rest_to_come.needed > limits::stream_bytes) fail_as_too_long("has");
}

/// "tensors" for a layout file, and "weight_map" for an index.
std::string_view telling_key(std::string_view json) try {
  constexpr auto keys = std::to_array<std::string_view>({"tensors", "weight_map"});
  const std::string_view key = first_top_key(json, keys);
  if (key.empty()) fail("it is JSON, but not a layout file or an index of shards");
  return key;
} catch (const FormatError& error) {
  throw NotADump(error.what());
}

/// Whether one path is the other, or leads to it.
bool leads_to(std::string_view outer, std::string_view inner) {
  return inner.starts_with(outer) && (inner.size() == outer.size() || inner[outer.size()] == '/');
}

std::shared_ptr<const Container> open_archive(const Place& place, const Bytes& contents,
                                              bool is_zip = true) {
  std::shared_ptr<const Container> archive = is_zip ? open_zip(contents) : open_tar_or_7z(contents);
  const std::vector<Container::Member>& members = archive->members();
  if (members.empty()) fail<NotADump>("the archive is empty");
  place.allowance->spend_members(members.size());
  place.allowance->grant_bytes(contents.view.size());
  for (const Container::Member& member : members) place.allowance->spend_bytes(member.size);
  return archive;
}

/// As torch.distributed.checkpoint writes its files.
Dump read_torch_row(const Place& place, std::span<const Bytes> row) {
  const auto take = [&] {
    const std::shared_ptr<const Container> archive = open_archive(place, row.front());
    const std::optional<std::string> folder = Items(*archive).only_torch_folder();
    if (!folder) fail("it is several zip archives in a row, and torch.save did not write them all");
    row = row.subspan(1);
    return read_torch_folder(archive, *folder);
  };
  return read_row(take, [&] { return !row.empty(); });
}

/// Works through a stack of steps, so that one dump is in memory at a time and a failure ends only
/// its own step.
class Search {
 public:
  using Visit = std::function<void(FoundDump)>;

  void start_at(const fs::path& path) {
    std::error_code error;
    fs::path file = path;
    while (path != "-" && file.has_relative_path() && !fs::exists(file, error)) {
      file = file.parent_path();
    }
    if (file != path && fs::is_regular_file(file, error)) {
      wanted_member_ = path.lexically_relative(file).string();
    } else {
      file = path;
    }
    origin_ = {.path = file.string()};
    const bool is_folder = path != "-" && fs::is_directory(file, error);
    const bool has_folder = path != "-" && fs::is_regular_file(file, error);
    later(origin_, [=, this] {
      if (is_folder) return look_in(origin_, open_folder(file));
      const auto beside = [file](const std::string& name) { return file.parent_path() / name; };
      const Neighbours neighbours{
          [=](const std::string& name) { return Place{.path = beside(name).string()}; },
          [=](const std::string& name) { return read_shard_file(beside(name)); }};
      look_at(origin_, open_file(file, vet_dump), has_folder ? &neighbours : nullptr);
    });
  }

  void start_at(const Bytes& contents) {
    later(origin_, [this, contents] { look_at(origin_, contents, nullptr); });
  }

  void run(const Visit& visit) {
    bool has_answer = false;
    while (!steps_.empty()) {
      const Step step = std::move(steps_.back());
      steps_.pop_back();
      if (!step.place.allowance->is_spent()) attempt(step.place, step.work);
      for (FoundDump& found : std::exchange(found_, {})) {
        if (found.dump && !is_wanted(found.member)) continue;
        has_answer |= !found.skipped;
        visit(std::move(found));
      }
    }
    if (has_answer) return;
    visit({.path = origin_.path,
           .member = wanted_member_,
           .problem = wanted_member_.empty() ? "it holds no dump" : "there is no such dump"});
  }

 private:
  struct Step {
    Place place;
    std::function<void()> work;
  };
  using Members = std::shared_ptr<const Container>;

  static Bytes read_shard_file(const fs::path& path) {
    std::error_code error;
    if (fs::is_other(path, error)) fail("it is a pipe, socket or device");
    return open_file(fs::path(".") / path, {});
  }

  bool is_wanted(std::string_view member) const {
    return wanted_member_.empty() || leads_to(wanted_member_, member);
  }

  void later(Place place, std::function<void()> work) {
    steps_.push_back({std::move(place), std::move(work)});
  }
  void report(const Place& place, Dump dump) {
    place.allowance->spend_tensors(dump.tensors.size());
    found_.push_back({place.path, place.member, std::move(dump)});
  }

  void attempt(const Place& place, const std::function<void()>& work) {
    const auto problem = [&](const char* what, bool is_harmless = false) {
      found_.push_back({place.path, place.member, {}, what, is_harmless && !place.is_named});
    };
    try {
      work();
    } catch (const FailedDownload& error) {
      problem(error.what(), !place.has_name_of_dump());
    } catch (const NotADump& error) {
      problem(error.what(), !place.has_name_of_known_format());
    } catch (const Error& error) {
      problem(error.what());
    } catch (const std::bad_alloc&) {
      problem("there is not enough memory to read it");
    }
  }

  void look_at(const Place& place, const Bytes& contents, const Neighbours* neighbours) {
    const Signature signature = find_signature(contents.view);
    if (signature == Signature::zip) return look_in_zip(place.unwrapped(), contents);
    if (signature == Signature::json) return look_at_json(place, contents.view, neighbours);
    if (signature == Signature::pickle && is_checkpoint_metadata(contents.view)) {
      if (neighbours == nullptr) fail("it is a distributed checkpoint's metadata; name its folder");
      return report(place, read_distributed_checkpoint(contents, neighbours->read));
    }
    if (!is_wrapping(signature)) return report(place, read_plain(signature, contents));
    const Place inner = place.unwrapped();
    if (signature == Signature::tar_or_7z)
      return look_in(inner, open_archive(inner, contents, false));
    const Bytes unpacked = (signature == Signature::gzip ? gunzip : decompress)(contents, vet_dump);
    place.allowance->spend_bytes(unpacked.view.size());
    look_at(inner, unpacked, neighbours);
  }

  void look_at_json(const Place& place, std::string_view contents, const Neighbours* neighbours) {
    require_json_size(contents);
    const std::string text = to_utf8(contents);
    if (telling_key(text) == "tensors") {
      if (contents.size() > limits::layout_file_bytes) {
        fail("a layout file can have at most ", bytes_text(limits::layout_file_bytes));
      }
      return report(place, read_layout_file(text));
    }
    if (neighbours == nullptr)
      fail("it is an index of shards; give its own path, so that the shards can be found");
    gather_shards(place, read_shard_index(text), *neighbours);
  }

  /// One dump of all the shards that can be read, and then the faults of the others.
  void gather_shards(const Place& place, const ShardIndex& index, const Neighbours& neighbours) {
    const auto first = std::ssize(found_);
    Dump whole;
    for (const auto& [name, tensors] : index) {
      Place shard_place = neighbours.place(name);
      shard_place.is_named = true;
      attempt(shard_place, [&] {
        Dump shard = read_dump(neighbours.read(name));
        attempt(shard_place, [&] { require_tensors(shard, tensors); });
        whole.format = shard.format;
        append_dump(whole, std::move(shard), "");
        whole.shards.push_back(name);
      });
    }
    if (whole.shards.empty()) return;
    found_.insert(found_.begin() + first, {place.path, place.member, std::move(whole)});
  }

  void look_in_zip(const Place& place, const Bytes& contents) {
    const std::vector<Bytes> row = split_zips(contents);
    if (row.size() > 1) return report(place, read_torch_row(place, row));
    const Members archive = open_archive(place, contents);
    const std::vector<Container::Member>& members = archive->members();
    const auto is_packaged = [](const auto& member) {
      return member.name.ends_with("/.data/extern_modules");
    };
    if (std::ranges::any_of(members, is_packaged)) {
      fail<NotADump>(
          "it is a torch.package archive, which is not read; load it with PackageImporter, "
          "and torch.save its state_dict()");
    }
    const auto is_array = [](const auto& member) { return member.name.ends_with(".npy"); };
    if (wanted_member_.empty() && std::ranges::all_of(members, is_array)) {
      try {
        return report(place, read_npz(archive));
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): one by one, the bad one is named.
      }
    }
    look_in(place, archive);
  }

  void look_in(const Place& place, const Members& container) {
    const auto items = std::make_shared<Items>(*container);
    if (const std::optional<std::string> folder = items->only_torch_folder()) {
      return report(place, read_torch_folder(container, *folder));
    }
    // Only the outermost archive is counted, since the count looks into the others.
    const bool is_outermost = place.wrappings > 0 && place.member.empty();
    if (is_outermost && wanted_member_.empty()) require_few_tensors(*container);
    look_at_next(place, container, items);
  }

  void look_at_next(const Place& place, const Members& container,
                    const std::shared_ptr<Items>& items) {
    const std::optional<Items::Item> item = items->next();
    if (!item) return;
    later(place, [=, this] { look_at_next(place, container, items); });

    const std::string& name = container->members()[item->index].name;
    const std::string parent = name.substr(0, name.rfind('/') + 1);
    Place inner = place.inside(item->is_torch_folder ? parent.substr(0, parent.size() - 1) : name);
    if (!is_wanted(inner.member) && !leads_to(inner.member, wanted_member_)) return;
    inner.is_named = !wanted_member_.empty() && inner.member == wanted_member_;
    later(inner, [=, this] {
      if (item->is_torch_folder) return report(inner, read_torch_folder(container, parent));
      const Neighbours neighbours{
          [&](const std::string& other) { return place.inside(parent + other); },
          [&](const std::string& other) {
            const std::optional<std::size_t> found = container->find(parent + other);
            if (!found) fail("this shard is listed in the index, but is missing");
            items->pass_over(*found);
            return container->read(*found, vet_dump);
          }};
      look_at(inner, container->read(item->index, vet_dump), &neighbours);
    });
  }

  Place origin_;
  std::string wanted_member_;  ///< If the path leads into an archive.
  std::vector<Step> steps_;
  std::vector<FoundDump> found_;
};

template <class Origin>
Dump only_dump(const Origin& origin, const std::string& path) {
  Search search;
  search.start_at(origin);
  std::optional<Dump> only;
  search.run([&](FoundDump found) {
    const std::string where = joined(found.path, found.member, "/");
    if (found.skipped) return;
    if (!found.dump) fail(where == path ? "" : concat(where, ": "), found.problem);
    if (only) fail("it holds several dumps; name one, such as ", where);
    only = std::move(found.dump);
  });
  return std::move(*only);
}

}  // namespace
}  // namespace detail

Dump read_dump(const std::filesystem::path& path) { return detail::only_dump(path, path.string()); }

Dump read_dump(const Bytes& contents) { return detail::only_dump(contents, ""); }

void find_dumps(const std::filesystem::path& path, const std::function<void(FoundDump)>& visit) {
  detail::Search search;
  search.start_at(path);
  search.run(visit);
}

}  // namespace strideguard
