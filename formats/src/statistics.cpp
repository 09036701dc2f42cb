#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <span>

#include <strideguard/detail/text.hpp>
#include <strideguard/statistics.hpp>

namespace strideguard {
namespace {

/// Overlapping windows can have far more indices than the file has bytes. The scans of a storage
/// may take this many steps for each of its bytes, and all scans together the second number more.
constexpr std::int64_t steps_per_byte = 64;
constexpr std::int64_t spare_steps = std::int64_t{1} << 26;

class Budget {
 public:
  void start_storage(std::int64_t bytes) { own_ = bytes * steps_per_byte; }
  bool spend(std::int64_t steps) {
    std::int64_t& account = steps <= own_ ? own_ : spare_;
    if (steps > account) return false;
    account -= steps;
    return true;
  }

 private:
  std::int64_t own_ = 0;
  std::int64_t spare_ = spare_steps;
};

struct Walk {
  struct Axis {
    std::int64_t size;
    std::int64_t stride;  ///< In bytes.
  };

  const char* first;
  bool swapped;
  std::vector<Axis> axes{};  ///< Slowest first, without those that are broadcast.
  std::int64_t steps = 1;
  std::int64_t repeats = 1;  ///< How many indices reach each step.
};

Walk plan_walk(const View& view, const char* first, std::endian byte_order) {
  Walk walk{first, byte_order != std::endian::native};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t size = view.shape()[axis];
    if (size == 1 || view.strides()[axis] == 0) {
      walk.repeats *= size;
    } else {
      walk.axes.push_back({size, view.strides()[axis] * view.element_size()});
      walk.steps *= size;
    }
  }
  std::ranges::sort(walk.axes, std::greater(),
                    [](const Walk::Axis& axis) { return std::abs(axis.stride); });
  if (walk.axes.empty()) walk.axes.push_back({1, 0});
  return walk;
}

template <class Visit>
void for_each_element(const char* first, std::span<const Walk::Axis> axes, Visit& visit) {
  const auto [size, stride] = axes.front();
  if (axes.size() == 1) {
    for (std::int64_t i = 0; i < size; ++i) visit(first + i * stride);
  } else {
    for (std::int64_t i = 0; i < size; ++i) {
      for_each_element(first + i * stride, axes.subspan(1), visit);
    }
  }
}

template <class Code>
Code load(const char* address, bool swapped) {
  std::array<char, sizeof(Code)> bytes{};
  std::memcpy(bytes.data(), address, sizeof(Code));
  if (swapped) std::ranges::reverse(bytes);
  return std::bit_cast<Code>(bytes);
}

template <class Value>
struct Range {
  Value min = std::numeric_limits<Value>::max();
  Value max = std::numeric_limits<Value>::lowest();

  void include(Value value) {
    min = std::min(min, value);
    max = std::max(max, value);
  }
  void store(Statistics& statistics) const {
    if (min > max) return;
    statistics.min = min;
    statistics.max = max;
  }
};

/// `convert` gives the value of a code: an int64, a uint64 or a double.
template <class Code, class Convert>
Statistics scan_reals(const Walk& walk, const Convert& convert) {
  using Value = decltype(convert(Code{}));
  Statistics statistics;
  Range<Value> range;
  auto visit = [&](const char* address) {
    const Value value = convert(load<Code>(address, walk.swapped));
    if constexpr (std::is_floating_point_v<Value>) {
      if (!std::isfinite(value)) {
        (std::isnan(value) ? statistics.nan : statistics.inf) += walk.repeats;
        return;
      }
    }
    range.include(value);
  };
  for_each_element(walk.first, walk.axes, visit);
  range.store(statistics);
  return statistics;
}

template <class Code>
Statistics scan_complex(const Walk& walk, detail::FloatFormat format) {
  Statistics statistics;
  auto visit = [&](const char* address) {
    const double real = detail::decode(load<Code>(address, walk.swapped), format);
    const double imaginary =
        detail::decode(load<Code>(address + sizeof(Code), walk.swapped), format);
    if (std::isnan(real) || std::isnan(imaginary)) statistics.nan += walk.repeats;
    if (std::isinf(real) || std::isinf(imaginary)) statistics.inf += walk.repeats;
  };
  for_each_element(walk.first, walk.axes, visit);
  return statistics;
}

/// `Code` is the unsigned integer with the size of an element, or of one part of a complex one.
template <class Code>
Statistics scan_codes(const Walk& walk, const DtypeInfo& type, bool negated) {
  const auto as_integer = [negated](Code code) {
    return negated ? static_cast<Code>(Code{0} - code) : code;
  };
  const double sign = negated ? -1 : 1;
  switch (type.kind) {
    case DtypeKind::boolean:
      return scan_reals<Code>(walk, [](Code code) -> std::uint64_t { return code != 0 ? 1 : 0; });
    case DtypeKind::unsigned_integer:
      return scan_reals<Code>(walk, [&](Code code) -> std::uint64_t { return as_integer(code); });
    case DtypeKind::signed_integer:
      return scan_reals<Code>(walk, [&](Code code) -> std::int64_t {
        return std::bit_cast<std::make_signed_t<Code>>(as_integer(code));
      });
    case DtypeKind::complex:
      return scan_complex<Code>(walk, type.format);
    default:
      if constexpr (sizeof(Code) == sizeof(float)) {  // The usual case, left to the processor.
        return scan_reals<float>(walk, [sign](float value) { return sign * value; });
      } else {
        return scan_reals<Code>(
            walk, [&](Code code) { return sign * detail::decode(code, type.format); });
      }
  }
}

bool holds_numbers(const DumpTensor& tensor) {
  if (!tensor.dtype) return false;
  const DtypeKind kind = info(*tensor.dtype).kind;
  return kind != DtypeKind::quantized && kind != DtypeKind::packed && kind != DtypeKind::bits;
}

std::optional<Statistics> scan_tensor(const Dump& dump, const DumpTensor& tensor,
                                      std::string_view data, Budget& budget) {
  const View view = paper_view(dump, tensor);
  if (view.empty()) return Statistics{};
  const DumpStorage& storage = dump.storages[*tensor.storage];
  const std::int64_t offset = tensor.offset * view.element_size();
  if (offset + view.byte_range().begin < 0 || offset + view.byte_range().end > *storage.bytes) {
    return std::nullopt;
  }

  const Walk walk = plan_walk(view, data.data() + offset, storage.byte_order);
  if (!budget.spend(walk.steps)) return std::nullopt;
  const DtypeInfo& type = info(view.dtype());
  switch (type.kind == DtypeKind::complex ? type.size / 2 : type.size) {
    case 1:
      return scan_codes<std::uint8_t>(walk, type, tensor.neg);
    case 2:
      return scan_codes<std::uint16_t>(walk, type, tensor.neg);
    case 4:
      return scan_codes<std::uint32_t>(walk, type, tensor.neg);
    default:
      return scan_codes<std::uint64_t>(walk, type, tensor.neg);
  }
}

}  // namespace

std::vector<std::optional<Statistics>> scan_values(const Dump& dump) {
  std::map<std::size_t, std::vector<std::size_t>> users;
  for (std::size_t i = 0; i < dump.tensors.size(); ++i) {
    const DumpTensor& tensor = dump.tensors[i];
    if (tensor.storage && dump.storages[*tensor.storage].read && holds_numbers(tensor)) {
      users[*tensor.storage].push_back(i);
    }
  }
  std::vector<std::optional<Statistics>> results(dump.tensors.size());
  Budget budget;
  for (const auto& [storage, tensors] : users) {
    const Bytes data = dump.storages[storage].read();
    budget.start_storage(std::ssize(data.view));
    std::map<std::string, std::optional<Statistics>> scanned;  // Tied weights are one view, often.
    for (const std::size_t i : tensors) {
      const DumpTensor& tensor = dump.tensors[i];
      const auto [entry, is_new] = scanned.try_emplace(
          detail::concat(paper_view(dump, tensor), tensor.neg ? "-" : "+", tensor.offset));
      if (is_new) entry->second = scan_tensor(dump, tensor, data.view, budget);
      results[i] = entry->second;
    }
  }
  return results;
}

}  // namespace strideguard
