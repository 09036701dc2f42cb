// A libFuzzer target for each reader, chosen by STRIDEGUARD_FUZZ_READER. What can be read is also
// audited, scanned and explained, and sometimes written and read again.

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>
#include <numeric>
#include <sstream>

#include <strideguard/contract_file.hpp>
#include <strideguard/difference.hpp>
#include <strideguard/dump_writer.hpp>

#include "audit.hpp"
#include "flat_read.hpp"
#include "input/container.hpp"
#include "readers.hpp"
#include "text.hpp"

namespace strideguard {
namespace {

namespace fs = std::filesystem;

/// A torch.save archive around a pickle, so that the fuzzer need not get a zip right.
class AroundPickle : public detail::Container {
 public:
  explicit AroundPickle(Bytes pickle) : pickle_(std::move(pickle)) {
    std::vector<Member> members{{"data.pkl", pickle_.view.size()}};
    for (int key = 0; key < 32; ++key)
      members.push_back({detail::concat("data/", key), storage_bytes});
    set_members(std::move(members));
  }

  Bytes read(std::size_t index, const detail::Vet&) const override {
    if (index == 0) return pickle_;
    std::string data(storage_bytes, '\0');
    std::iota(data.begin(), data.end(), static_cast<char>(index));
    return detail::own(std::move(data));
  }

 private:
  static constexpr std::size_t storage_bytes = 4096;
  Bytes pickle_;
};

Dump read_json(const Bytes& text) {
  try {
    parse_contract(text.view);
  } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch): it may be a layout file.
  }
  return read_dump(text);
}

Dump read_pickle(const Bytes& program) try {
  return detail::read_pickles(program);
} catch (const FormatError&) {
  return detail::read_torch_folder(std::make_shared<AroundPickle>(program), "");
}

Dump read_archive(const Bytes& contents) { return read_dump(contents); }

using Reader = Dump (*)(const Bytes&);

Reader choose_reader() {
  const std::map<std::string_view, Reader> readers{{"pickle", read_pickle},
                                                   {"npy", detail::read_npy},
                                                   {"safetensors", detail::read_safetensors},
                                                   {"json", read_json},
                                                   {"archive", read_archive}};
  const char* name = std::getenv("STRIDEGUARD_FUZZ_READER");
  return readers.at(name != nullptr ? name : "archive");
}

/// A tensor never differs from itself. Its neighbour gives the causes something to work on.
void compare_neighbours(const Dump& dump) {
  std::vector<std::pair<const DumpTensor*, Bytes>> small;
  for (const DumpTensor& tensor : dump.tensors) {
    if (small.size() == 4 || !has_numbers(dump, tensor) || paper_view(dump, tensor).count() > 4096)
      continue;
    small.emplace_back(&tensor, dump.storages[*tensor.storage].read());
  }
  for (std::size_t i = 0; i < small.size(); ++i) {
    const auto& [next, next_bytes] = small[(i + 1) % small.size()];
    const StoredTensor a{dump, *small[i].first, small[i].second.view};
    const StoredTensor b{dump, *next, next_bytes.view};
    if (compare_values(a, a).differing != 0) std::abort();
    if (a.tensor.shape != b.tensor.shape ||
        info(*a.tensor.dtype).kind != info(*b.tensor.dtype).kind) {
      cause_of_other_shape(a, b);
    } else if (const Difference difference = compare_values(a, b); difference.differing > 0) {
      cause_of(difference, a, b);
    }
  }
}

/// A copy may be refused, but one that is written must be readable, and have no layout to fault.
void write_and_read(const audit::AuditedFile& file, const char* ending) {
  const fs::path path = fs::temp_directory_path() / detail::concat("fuzz-", getpid(), ending);
  write_contiguous(path, file.dump, file.chosen);
  try {
    const Dump copy = read_dump(path);
    for (const DumpTensor& tensor : copy.tensors) {
      if (tensor.strides && !paper_view(copy, tensor).is_contiguous()) throw Error("it is strided");
    }
  } catch (const Error& error) {
    std::cerr << "the copy is faulty: " << error.what() << '\n';
    std::abort();
  }
  fs::remove(path);
}

void examine(Dump dump, std::size_t seed) {
  // A few bytes can make a report or a copy that is large and right, and would only slow the
  // search.
  const auto is_small = [&](const DumpTensor& tensor) {
    const auto fits = [&](const DumpTensor& part) {
      return !part.strides || paper_view(dump, part).count() < 1 << 16;
    };
    return fits(tensor) && std::ranges::all_of(tensor.parts, fits);
  };
  if (dump.tensors.size() > 100) return;
  const bool can_copy = std::ranges::all_of(dump.tensors, is_small);
  audit::AuditedFile file = audit::describe({.dump = std::move(dump)});
  file.chosen.resize(file.dump.tensors.size());
  std::iota(file.chosen.begin(), file.chosen.end(), 0);
  audit::add_values(file, {});
  compare_neighbours(file.dump);
  audit::hold_to_contiguous(file);
  for (TensorReport& report : file.report.tensors) {
    if (!report.tensor.strides) continue;
    report.flat_read =
        std::make_shared<FlatRead>(audit::trace_flat_read(file.dump, report.tensor, true, 100));
    break;
  }
  std::ostringstream text;
  audit::write_report(text, file.report, {});
  write_json(text, {&file.report, 1});
  if (text.view().find('\x1b') != std::string_view::npos) std::abort();

  constexpr auto endings = std::to_array({".pt", ".npz", ".safetensors", ".npy"});
  if (can_copy && seed % 16 < endings.size()) write_and_read(file, endings[seed % 16]);
}

}  // namespace
}  // namespace strideguard

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const strideguard::Reader read = strideguard::choose_reader();
  try {
    strideguard::examine(read({{reinterpret_cast<const char*>(data), size}, nullptr}), size);
  } catch (const strideguard::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is an answer.
  }
  return 0;
}
