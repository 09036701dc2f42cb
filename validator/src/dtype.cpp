#include <utility>
#include <vector>

#include <strideguard/dtype.hpp>

namespace strideguard {

static_assert(
    [] {
      for (std::size_t row = 0; row < dtype_table.size(); ++row) {
        if (static_cast<std::size_t>(dtype_table[row].dtype) != row) return false;
      }
      return true;
    }(),
    "info() indexes the table by the enum");

std::optional<Dtype> parse_dtype(std::string_view name) {
  // "float" and "int" are left out: PyTorch and NumPy give them different sizes.
  constexpr auto short_forms =
      std::to_array<std::pair<std::string_view, Dtype>>({{"fp16", Dtype::float16},
                                                         {"f16", Dtype::float16},
                                                         {"half", Dtype::float16},
                                                         {"bf16", Dtype::bfloat16},
                                                         {"fp32", Dtype::float32},
                                                         {"f32", Dtype::float32},
                                                         {"fp64", Dtype::float64},
                                                         {"f64", Dtype::float64},
                                                         {"double", Dtype::float64}});
  constexpr std::string_view prefix = "torch.";
  if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  for (const auto& [short_form, dtype] : short_forms) {
    if (short_form == name) return dtype;
  }
  for (const DtypeInfo& row : dtype_table) {
    if (row.name == name) return row.dtype;
  }
  return std::nullopt;
}

std::string to_string(DtypeSet dtypes) {
  std::vector<std::string_view> names;
  for (const DtypeInfo& row : dtype_table) {
    if (dtypes.contains(row.dtype)) names.push_back(row.name);
  }
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " or " : ", ";
    text += names[i];
  }
  return text;
}

}  // namespace strideguard
