#include <algorithm>
#include <array>
#include <map>

#include <strideguard/statistics.hpp>

#include "readers.hpp"
#include "values/elements.hpp"
#include "values/numbers.hpp"
#include "values/tally.hpp"

namespace strideguard {
namespace {

using detail::Elements;

/// Overlapping windows can have far more indices than the file has bytes. The scans of a storage
/// may take this many steps for each of its bytes, and all scans together the second number more.
constexpr std::int64_t steps_per_byte = 64;
constexpr std::int64_t spare_steps = std::int64_t{1} << 26;

class Budget {
 public:
  void start_storage(std::int64_t bytes) {
    own_ = std::min(bytes, INT64_MAX / steps_per_byte) * steps_per_byte;
  }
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

bool can_scan(const Dump& dump, const DumpTensor& tensor) {
  return detail::has_values(dump, tensor) &&
         info(tensor.quantization ? detail::stored_dtype(*tensor.dtype) : *tensor.dtype)
             .is_number();
}

class Scanner {
 public:
  Scanner(const Dump& dump, std::int64_t total_bytes, const ScanProgress& progress)
      : dump_(dump), total_bytes_(total_bytes), progress_(progress) {}

  Statistics scan(const DumpTensor& tensor, std::string_view data) {
    return tensor.quantization ? scan_quantized(tensor, data) : scan_plain(tensor, data);
  }

 private:
  Statistics scan_plain(const DumpTensor& tensor, std::string_view data) {
    const std::int64_t stored = Elements::count_in_memory(tensor);
    if (stored == 0) return {};
    constexpr std::size_t bytes_between_reports = 4 * detail::limits::mib;
    Elements elements(dump_, tensor, data, Elements::Order::of_memory);
    detail::Tally tally(*tensor.dtype);
    for (std::string_view block; !(block = elements.next(space_, bytes_between_reports)).empty();) {
      tally.add(block);
      done_bytes_ += std::ssize(block);
      if (progress_) progress_(done_bytes_, total_bytes_);
    }
    std::int64_t count = 1;
    for (const std::int64_t size : tensor.shape) count *= size;
    return tally.result(count / stored);
  }

  /// Dequantising keeps or reverses the order, so the ends of each channel's range are enough.
  Statistics scan_quantized(const DumpTensor& tensor, std::string_view data) {
    const Quantization& quantization = *tensor.quantization;
    DumpTensor integers = stored_integers(tensor);
    if (Elements::count_in_memory(integers) == 0) return {};
    if (quantization.axis) integers.shape[*quantization.axis] = 1;
    std::vector<float> ends;
    const std::int64_t step = quantization.axis ? (*integers.strides)[*quantization.axis] : 0;
    std::optional<Statistics> known;
    for (const auto& [scale, zero_point] : quantization.read()) {
      if (known && step != 0) integers.offset += step;
      if (!known || step != 0) known = scan_plain(integers, data);
      const Statistics& range = *known;
      for (const std::optional<Number>& end : {range.min, range.max}) {
        // As PyTorch rounds: it narrows a whole tensor's scale first, and a channel's product last.
        const double factor = quantization.axis ? scale : static_cast<float>(scale);
        ends.push_back(
            static_cast<float>((detail::as_double(end.value_or(Number{})) - zero_point) * factor));
      }
    }
    detail::Tally tally(Dtype::float32);
    tally.add({reinterpret_cast<const char*>(ends.data()), ends.size() * sizeof(float)});
    return tally.result(1);
  }

  const Dump& dump_;
  std::int64_t total_bytes_;
  std::int64_t done_bytes_ = 0;
  const ScanProgress& progress_;
  std::array<char, 16384> space_{};
};

}  // namespace

std::optional<Number> first_value(const Dump& dump, const DumpTensor& tensor) {
  if (!detail::has_values(dump, tensor) || !detail::is_real_number(*tensor.dtype))
    return std::nullopt;
  const Bytes data = dump.storages[*tensor.storage].read();
  std::string element(info(*tensor.dtype).size, '\0');
  if (Elements(dump, tensor, data.view, Elements::Order::of_indices).read(element) == 0) {
    return std::nullopt;
  }
  return detail::number_at(element, *tensor.dtype, std::endian::little);
}

DumpTensor stored_integers(const DumpTensor& quantized) {
  DumpTensor integers = quantized;
  integers.kind = DumpTensor::Kind::dense;
  integers.quantization.reset();
  if (integers.dtype) integers.dtype = detail::stored_dtype(*integers.dtype);
  return integers;
}

std::vector<std::optional<Statistics>> scan_tensors(const Dump& dump,
                                                    std::span<const DumpTensor* const> tensors,
                                                    const ScanProgress& progress) {
  std::map<std::size_t, std::vector<std::size_t>> users;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (can_scan(dump, *tensors[i])) users[*tensors[i]->storage].push_back(i);
  }

  // Planned first, so that the progress has a total. For each tensor: the one to scan for it.
  std::vector<std::optional<std::size_t>> scanned_as(tensors.size());
  std::int64_t total_bytes = 0;
  Budget budget;
  for (const auto& [storage, indices] : users) {
    budget.start_storage(*dump.storages[storage].bytes);
    std::map<std::pair<detail::ViewKey, const Quantization*>, std::size_t> first;  // Tied weights.
    for (const std::size_t i : indices) {
      const DumpTensor& tensor = *tensors[i];
      const std::size_t twin =
          first.try_emplace({detail::view_key(tensor), tensor.quantization.get()}, i).first->second;
      const std::int64_t steps = Elements::count_in_memory(tensor);
      if (twin != i) {
        scanned_as[i] = scanned_as[twin];
      } else if (budget.spend(steps)) {
        scanned_as[i] = i;
        total_bytes += std::min(steps * info(*tensor.dtype).size, INT64_MAX - total_bytes);
      }
    }
  }

  std::vector<std::optional<Statistics>> results(tensors.size());
  Scanner scanner(dump, total_bytes, progress);
  for (const auto& [storage, indices] : users) {
    const Bytes data = dump.storages[storage].read();
    for (const std::size_t i : indices) {
      if (!scanned_as[i]) continue;
      results[i] =
          scanned_as[i] == i ? scanner.scan(*tensors[i], data.view) : results[*scanned_as[i]];
    }
  }
  return results;
}

std::vector<std::optional<Statistics>> scan_values(const Dump& dump) {
  std::vector<const DumpTensor*> all;
  all.reserve(dump.tensors.size());
  for (const DumpTensor& tensor : dump.tensors) all.push_back(&tensor);
  return scan_tensors(dump, all);
}

}  // namespace strideguard
