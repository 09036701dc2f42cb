#include "search/distributed_checkpoint.hpp"

#include <map>
#include <utility>

#include "input/file.hpp"
#include "pickle/pickle.hpp"
#include "readers.hpp"
#include "search/items.hpp"
#include "search/shard_index.hpp"
#include "values/elements.hpp"

namespace strideguard::detail {
namespace {

const PickleNode* find_field(const PickleNode& object, std::string_view name) {
  const PickleNode* found = object.state != nullptr ? object.state->find(name) : nullptr;
  return found != nullptr && found->kind != PickleNode::Kind::none ? found : nullptr;
}

const PickleNode& field_of(const PickleNode& object, std::string_view name) {
  if (const PickleNode* found = find_field(object, name)) return *found;
  fail("the checkpoint's metadata lacks ", excerpt(name));
}

/// Of a torch.Size.
Dims size_field(const PickleNode& object, std::string_view name) {
  const PickleNode& size = field_of(object, name);
  return (size.kind == PickleNode::Kind::call ? size.arguments->at(0) : size).as_dims();
}

struct CheckpointChunk {
  Dims offsets;
  Dump saved;

  const DumpTensor& tensor() const { return saved.tensors.front(); }
};

/// Copies each chunk into its place in a temporary file, so that a tensor may exceed the memory.
Bytes assemble(const DumpTensor& whole, std::int64_t bytes,
               std::span<const CheckpointChunk> chunks) {
  const Descriptor file = temporary_file();
  file.resize(bytes);
  const std::int64_t size = info(*whole.dtype).size;
  std::string block;
  for (const CheckpointChunk& chunk : chunks) {
    const Dims& shape = chunk.tensor().shape;
    // The axes from `joined_from` on lie in one run of the whole tensor.
    std::size_t joined_from = shape.size();
    std::int64_t run = size;
    for (bool goes_on = true; goes_on && joined_from > 0;) {
      run *= shape[--joined_from];
      goes_on = shape[joined_from] == whole.shape[joined_from];
    }
    const Bytes data = chunk.saved.storages[*chunk.tensor().storage].read();
    Elements elements(chunk.saved, chunk.tensor(), data.view, Elements::Order::of_indices);
    const std::int64_t runs = paper_view(chunk.saved, chunk.tensor()).bytes() / run;
    for (std::int64_t number = 0; number < runs; ++number) {
      std::int64_t at = 0;
      for (std::int64_t rest = number, axis = std::ssize(shape); axis-- > 0;) {
        const std::int64_t length = std::cmp_less(axis, joined_from) ? shape[axis] : 1;
        at += (chunk.offsets[axis] + rest % length) * (*whole.strides)[axis] * size;
        rest /= length;
      }
      for (std::int64_t done = 0; done < run; done += std::ssize(block)) {
        block.resize(std::min<std::size_t>(run - done, limits::mib));
        elements.read(block);
        file.write_at(at + done, block, writing_temporary);
      }
    }
  }
  return file.map(bytes);
}

void add_assembled(Dump& dump, DumpTensor whole, std::vector<CheckpointChunk> chunks) {
  const auto refuse = [&] {
    fail("the chunks of ", excerpt(whole.name), " do not make up one tensor");
  };
  whole.strides = contiguous_strides(whole.shape);
  whole.dtype = chunks.front().tensor().dtype;
  const View all = paper_view(dump, whole);
  std::int64_t missing = all.count();
  for (const CheckpointChunk& chunk : chunks) {
    const DumpTensor& part = chunk.tensor();
    if (!has_values(chunk.saved, part) || part.dtype != whole.dtype || part.quantization ||
        part.shape.size() != whole.shape.size() || chunk.offsets.size() != whole.shape.size()) {
      refuse();
    }
    const View view = paper_view(chunk.saved, part);
    for (int axis = 0; axis < view.rank(); ++axis) {
      const std::int64_t offset = chunk.offsets[axis];
      if (offset < 0 || offset > whole.shape[axis] - part.shape[axis]) refuse();
    }
    missing -= view.count();
    if (missing < 0 || view.bytes() > chunk.saved.storages[*part.storage].bytes) refuse();
  }
  if (missing != 0) refuse();
  whole.storage = dump.storages.size();
  dump.storages.push_back(
      {.bytes = all.bytes(), .read = [whole, bytes = all.bytes(), chunks = std::move(chunks)] {
         return assemble(whole, bytes, chunks);
       }});
  add_tensor(dump, std::move(whole));
}

/// Makes a storage that turns out to be damaged say which file it is in.
void name_in_errors(DumpStorage& storage, const std::string& file) {
  if (!storage.read) return;
  storage.read = [read = std::move(storage.read), file] {
    try {
      return read();
    } catch (const FormatError& error) {
      fail(file, ": ", error.what());
    }
  };
}

/// The .distcp files, each opened once.
class ChunkFiles {
 public:
  explicit ChunkFiles(const std::function<Bytes(const std::string&)>& read) : read_(read) {}

  Dump read_chunk(const PickleNode& where) {
    const std::string name = path_inside(std::string(field_of(where, "relative_path").as_text()));
    try {
      const auto [found, is_new] = files_.try_emplace(name);
      auto& [file, unclaimed] = found->second;
      if (is_new) unclaimed = (file = read_(name)).view.size();
      const auto offset = static_cast<std::size_t>(field_of(where, "offset").as_integer());
      const auto length = static_cast<std::size_t>(field_of(where, "length").as_integer());
      if (length > unclaimed || offset > file.view.size() - length) fail("it is truncated");
      unclaimed -= length;
      Bytes chunk{file.view.substr(offset, length), file.owner};
      if (find_field(where, "transform_descriptors") != nullptr && length > 0)
        chunk = decompress(chunk, {});
      const std::shared_ptr<const Container> archive = open_zip(chunk);
      const std::optional<std::string> folder = Items(*archive).only_torch_folder();
      if (!folder) fail("torch.save did not write one of its chunks");
      Dump saved = read_torch_folder(archive, *folder);
      for (DumpStorage& storage : saved.storages) name_in_errors(storage, name);
      return saved;
    } catch (const FormatError& error) {
      fail(name, ": ", error.what());
    }
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(files_.size());
    for (const auto& [name, file] : files_) all.push_back(name);
    return all;
  }

 private:
  const std::function<Bytes(const std::string&)>& read_;
  std::map<std::string, std::pair<Bytes, std::size_t>>
      files_;  ///< With the bytes that no chunk has.
};

}  // namespace

bool is_checkpoint_metadata(std::string_view contents) {
  return contents.substr(0, 64).find("torch.distributed.checkpoint.metadata") !=
         std::string_view::npos;
}

Dump read_distributed_checkpoint(const Bytes& metadata,
                                 const std::function<Bytes(const std::string&)>& read_file) {
  const Pickle pickle(metadata.view);
  ChunkFiles files(read_file);
  std::map<std::string_view, std::vector<CheckpointChunk>> chunks;
  const std::vector<const PickleNode*>& stored = field_of(pickle.root(), "storage_data").items;
  for (std::size_t i = 0; i + 1 < stored.size(); i += 2) {
    const bool has_offsets = find_field(*stored[i], "offset") != nullptr;
    chunks[field_of(*stored[i], "fqn").as_text()].push_back(
        {has_offsets ? size_field(*stored[i], "offset") : Dims(),
         files.read_chunk(*stored[i + 1])});
  }

  Dump dump{.format = Dump::Format::torch_zip, .shards = files.names()};
  const std::vector<const PickleNode*>& named =
      field_of(pickle.root(), "state_dict_metadata").items;
  for (std::size_t i = 0; i + 1 < named.size(); i += 2) {
    const std::string_view name = named[i]->as_text();
    std::vector<CheckpointChunk> own = std::exchange(chunks[name], {});
    if (own.empty()) fail("the checkpoint's metadata gives no file for ", excerpt(name));
    // An entry without a size is any other object, which may have tensors inside.
    if (find_field(*named[i + 1], "size") == nullptr) {
      append_dump(dump, std::move(own.front().saved), name);
      continue;
    }
    const Dims shape = size_field(*named[i + 1], "size");
    const auto is_not_one = [](const CheckpointChunk& each) {
      return each.saved.tensors.size() != 1;
    };
    if (std::ranges::any_of(own, is_not_one))
      fail("a chunk of ", excerpt(name), " is not one tensor");
    const auto is_whole = [&](const CheckpointChunk& each) { return each.tensor().shape == shape; };
    if (const auto whole = std::ranges::find_if(own, is_whole); whole != own.end()) {
      append_dump(dump, std::move(whole->saved), name);
      continue;
    }
    std::erase_if(own, [](const CheckpointChunk& each) {
      return std::ranges::count(each.tensor().shape, 0) > 0;
    });
    if (own.empty()) fail("the chunks of ", excerpt(name), " are all empty");
    add_assembled(dump, {.name = std::string(name), .shape = shape}, std::move(own));
  }
  return dump;
}

}  // namespace strideguard::detail
