#include "diff.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>

#include <strideguard/detail/text.hpp>

#include "audit.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using Status = TensorDiff::Status;

/// The tensors at one path, which may be a folder or an archive of many dumps.
class DiffSide {
 public:
  struct Entry {
    const Dump* dump;
    const DumpTensor* tensor;
    std::string prefix;

    /// A saved module also goes by the names of its state_dict().
    std::string name(bool as_in_state_dict = false) const {
      const bool is_renamed = as_in_state_dict && !tensor->module_name.empty();
      const std::string& own = is_renamed ? tensor->module_name : tensor->name;
      return concat(prefix, prefix.empty() || own.empty() ? "" : ".", own);
    }
  };

  explicit DiffSide(const std::string& path) : path_(path) {
    find_dumps(path, [&](FoundDump found) {
      const std::string place = concat(found.path, found.member.empty() ? "" : "/", found.member);
      if (found.skipped) return;
      if (!found.dump) throw FormatError(concat(place, ": ", found.problem));
      dumps_.emplace(place, std::move(*found.dump));
    });
  }

  bool has_several_dumps() const { return dumps_.size() > 1; }

  /// Fills `entries`, with or without the name of its file before that of each tensor.
  void list_entries(bool with_file_names) {
    const std::size_t common = common_folder_length();
    for (const auto& [place, dump] : dumps_) {
      const std::string prefix = with_file_names ? without_endings(place.substr(common)) : "";
      for (const DumpTensor& tensor : dump.tensors) entries.push_back({&dump, &tensor, prefix});
    }
  }

  /// The last storage is kept, since the next tensor is often another view of it.
  StoredTensor stored(const Dump& dump, const DumpTensor& tensor) try {
    const DumpStorage* const storage = &dump.storages[*tensor.storage];
    if (storage != last_storage_) {
      last_bytes_ = {};
      last_bytes_ = storage->read();
      last_storage_ = storage;
    }
    return {dump, tensor, last_bytes_.view};
  } catch (const FormatError& error) {
    throw FormatError(concat(path_, ": ", error.what()));
  }

  std::vector<Entry> entries;

 private:
  /// The order in which step2 comes before step10.
  struct NaturalOrder {
    bool operator()(const std::string& a, const std::string& b) const {
      return strverscmp(a.c_str(), b.c_str()) < 0;
    }
  };

  std::size_t common_folder_length() const {
    std::string_view common = dumps_.begin()->first;
    for (const auto& [place, dump] : dumps_) {
      common = common.substr(0, std::ranges::mismatch(common, place).in1 - common.begin());
    }
    return common.rfind('/') + 1;
  }

  /// So that x.npy.gz on one side meets x.pt on the other.
  static std::string without_endings(const std::string& place) {
    return std::filesystem::path(place).replace_filename(argument_name({.path = place}, {}));
  }

  std::string path_;
  std::multimap<std::string, Dump, NaturalOrder> dumps_;  ///< By their paths.
  const DumpStorage* last_storage_ = nullptr;
  Bytes last_bytes_;
};

/// For each tensor of A, the one of B with its name. Two lone tensors meet whatever they are
/// called.
std::vector<std::optional<std::size_t>> match_names(const DiffSide& a, const DiffSide& b) {
  if (a.entries.size() == 1 && b.entries.size() == 1) return {0};
  std::vector<std::optional<std::size_t>> partners(a.entries.size());
  std::vector<bool> is_taken(b.entries.size());
  for (const bool as_in_state_dict : {false, true}) {
    std::multimap<std::string, std::size_t> free;
    for (std::size_t i = 0; i < b.entries.size(); ++i) {
      if (!is_taken[i]) free.emplace(b.entries[i].name(as_in_state_dict), i);
    }
    for (std::size_t i = 0; i < a.entries.size(); ++i) {
      const std::string name = a.entries[i].name(as_in_state_dict);
      const auto found = free.lower_bound(name);
      if (partners[i] || found == free.end() || found->first != name) continue;
      partners[i] = found->second;
      is_taken[found->second] = true;
      free.erase(found);
    }
  }
  return partners;
}

std::string layout_of(const DumpTensor& tensor) {
  const std::string strides = tensor.strides ? detail::strides_text(*tensor.strides) : "";
  return concat(type_text(tensor), " ", detail::shape_text(tensor.shape),
                tensor.strides ? ", strides " : ", ",
                tensor.strides ? strides : concat(tensor.kind));
}

bool are_laid_out_alike(const DumpTensor& a, const DumpTensor& b) {
  for (std::size_t axis = 0; a.strides && b.strides && axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && (*a.strides)[axis] != (*b.strides)[axis]) return false;
  }
  return a.dtype == b.dtype && a.conj == b.conj && a.neg == b.neg;
}

/// The same tensor as numbers: a quantised one's integers, or the bytes of any other type.
DumpTensor as_numbers(const Dump& dump, const DumpTensor& tensor) {
  DumpTensor numbers = tensor.quantization ? stored_integers(tensor) : tensor;
  if (!tensor.strides || !tensor.storage || (numbers.dtype && info(*numbers.dtype).is_number())) {
    return numbers;
  }
  const std::int64_t bytes = dump.storages[*tensor.storage].bytes.value_or(0);
  const std::int64_t count = paper_view(dump, tensor).count();
  if (tensor.quantization || (!tensor.dtype && tensor.kind != DumpTensor::Kind::numpy)) {
    // Their elements have no known place, so the whole storage stands for them.
    return {.dtype = Dtype::uint8, .shape = {bytes}, .strides = Dims{1}, .storage = tensor.storage};
  }
  const std::int64_t size =
      tensor.dtype ? info(*tensor.dtype).size : bytes / std::max<std::int64_t>(count, 1);
  numbers.dtype = Dtype::uint8;
  numbers.offset *= size;
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    (*numbers.strides)[axis] =
        tensor.shape[axis] > 1 && count > 0 ? (*tensor.strides)[axis] * size : 0;
  }
  numbers.shape.push_back(size);
  numbers.strides->push_back(1);
  return numbers;
}

bool have_same_scales(const DumpTensor& a, const DumpTensor& b) {
  if (!a.quantization || !b.quantization) return !a.quantization && !b.quantization;
  const auto as_pair = [](const Quantization::Channel& each) {
    return std::pair(each.scale, each.zero_point);
  };
  return a.quantization->axis == b.quantization->axis &&
         std::ranges::equal(a.quantization->read(), b.quantization->read(), {}, as_pair, as_pair);
}

class Differ {
 public:
  Differ(DiffSide& a, DiffSide& b, double tolerance) : a_(a), b_(b), tolerance_(tolerance) {}

  TensorDiff compare(const DiffSide::Entry& a, const DiffSide::Entry& b) {
    const DumpTensor& x = *a.tensor;
    const DumpTensor& y = *b.tensor;
    TensorDiff diff{
        .name = a.name().empty() ? b.name() : a.name(), .a = layout_of(x), .b = layout_of(y)};
    if (x.parts.empty() && y.parts.empty()) {
      compare_strided(diff, *a.dump, x, *b.dump, y);
    } else if (x.sparse_layout != y.sparse_layout || x.parts.size() != y.parts.size() ||
               x.shape != y.shape) {
      differ(diff, "their shapes or their kinds differ");
    } else {
      for (std::size_t i = 0; i < x.parts.size() && !diff.fails(); ++i) {
        TensorDiff part = diff;
        compare_strided(part, *a.dump, x.parts[i], *b.dump, y.parts[i]);
        part.part = part.status >= Status::within_tolerance ? x.parts[i].name : "";
        if (part.status > diff.status) diff = std::move(part);
      }
    }
    return diff;
  }

 private:
  static void differ(TensorDiff& diff, std::string cause) {
    diff.status = Status::different;
    diff.difference.reset();
    diff.cause = std::move(cause);
  }

  /// Whether the file holds the tensor's values. It throws for one that reaches beyond them.
  static bool is_held(const Dump& dump, const DumpTensor& numbers, const std::string& name) {
    if (!numbers.storage || !dump.storages[*numbers.storage].read) return false;
    if (has_numbers(dump, numbers)) return true;
    throw FormatError(concat(detail::excerpt(name), " reaches beyond its storage"));
  }

  /// A broadcast lets a file of a few bytes ask for years of work.
  void spend(const StoredTensor& a, const StoredTensor& b, const std::string& name) {
    const std::int64_t count = paper_view(a.dump, a.tensor).count();
    if (count / 64 <= std::ssize(a.storage) + std::ssize(b.storage)) return;
    spare_elements_ -= count;
    if (spare_elements_ >= 0) return;
    throw FormatError(
        concat(detail::excerpt(name), " has too many elements for its storage to compare"));
  }

  void compare_strided(TensorDiff& diff, const Dump& a_dump, const DumpTensor& a,
                       const Dump& b_dump, const DumpTensor& b) {
    const DumpTensor x = as_numbers(a_dump, a);
    const DumpTensor y = as_numbers(b_dump, b);
    const bool has_a = is_held(a_dump, x, diff.name);
    const bool has_b = is_held(b_dump, y, diff.name);
    if (has_a != has_b) return differ(diff, has_a ? "B has no values" : "A has no values");
    if (!has_a && a.shape != b.shape) return differ(diff, "their shapes differ");
    diff.status = Status::no_values;
    if (!has_a) return;

    const StoredTensor first = a_.stored(a_dump, x);
    const StoredTensor second = b_.stored(b_dump, y);
    const auto is_complex = [](const DumpTensor& each) {
      return info(*each.dtype).kind == DtypeKind::complex;
    };
    if (is_complex(x) != is_complex(y)) return differ(diff, "one is complex, and the other real");
    if (a.shape != b.shape || x.shape != y.shape) {
      const std::string cause = cause_of_other_shape(first, second);
      return differ(diff, concat("their shapes differ", cause.empty() ? "" : ", and ", cause));
    }
    if (!have_same_scales(a, b)) return differ(diff, "their scales or zero points differ");
    spend(first, second, diff.name);
    const Difference difference = compare_values(first, second);
    diff.status = are_laid_out_alike(a, b) ? Status::same : Status::other_layout;
    if (difference.differing == 0) return;

    // The indices of a sparse tensor and the bytes of an opaque one have no tolerance.
    const bool is_measured = x.dtype == a.dtype && (diff.a == layout_of(a) || difference.ulps);
    const bool is_close = is_measured && tolerance_ > 0 && difference.relative <= tolerance_ &&
                          difference.new_specials + difference.lost_specials == 0;
    diff.status = is_close ? Status::within_tolerance : Status::different;
    diff.difference = difference;
    diff.cause = cause_of(difference, first, second);
  }

  DiffSide& a_;
  DiffSide& b_;
  double tolerance_;
  std::int64_t spare_elements_ = std::int64_t{1} << 28;
};

void find_first_and_jump(DiffReport& report) {
  // A first difference of about one rounding to float32 is no jump.
  constexpr double least = 0x1p-24;
  double before = 0;
  double steepest = 10;
  for (std::size_t i = 0; i < report.tensors.size(); ++i) {
    const TensorDiff& tensor = report.tensors[i];
    const bool is_different = tensor.status == Status::different;
    if (is_different && !report.first) report.first = i;
    if (!tensor.difference) continue;
    const Difference& difference = *tensor.difference;
    const bool has_specials = difference.new_specials + difference.lost_specials > 0;
    // A tensor that is all zeros in A gives no scale to measure its difference by.
    if (!has_specials && std::isinf(difference.relative)) continue;
    const double relative = has_specials ? HUGE_VAL : difference.relative;
    if (const double rise = relative / std::max(before, least); is_different && rise > steepest) {
      steepest = rise;
      report.jump = i;
      report.before_jump = before;
    }
    before = std::max(before, relative);
  }
}

}  // namespace

DiffReport compare_dumps(const std::string& a, const std::string& b, double tolerance) {
  DiffSide first(a);
  DiffSide second(b);
  const bool with_file_names = first.has_several_dumps() || second.has_several_dumps();
  first.list_entries(with_file_names);
  second.list_entries(with_file_names);
  DiffReport report{a, b, tolerance};
  Differ differ(first, second, tolerance);
  std::vector<bool> is_matched(second.entries.size());
  const std::vector<std::optional<std::size_t>> partners = match_names(first, second);
  for (std::size_t i = 0; i < first.entries.size(); ++i) {
    const DiffSide::Entry& entry = first.entries[i];
    if (partners[i]) is_matched[*partners[i]] = true;
    report.tensors.push_back(
        partners[i] ? differ.compare(entry, second.entries[*partners[i]])
                    : TensorDiff{entry.name(), Status::only_in_a, layout_of(*entry.tensor)});
  }
  for (std::size_t i = 0; i < second.entries.size(); ++i) {
    const DiffSide::Entry& entry = second.entries[i];
    if (!is_matched[i])
      report.tensors.push_back({entry.name(), Status::only_in_b, "", layout_of(*entry.tensor)});
  }
  if (std::ranges::count(report.tensors, Status::no_values, &TensorDiff::status) ==
      std::ssize(report.tensors)) {
    throw FormatError("neither side has a tensor with values to compare");
  }
  find_first_and_jump(report);
  return report;
}

}  // namespace strideguard::audit
