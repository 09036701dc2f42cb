#include <utility>
#include <vector>

#include <strideguard/detail/text.hpp>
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
  constexpr auto short_forms =
      std::to_array<std::pair<std::string_view, Dtype>>({{"fp16", Dtype::float16},
                                                         {"f16", Dtype::float16},
                                                         {"half", Dtype::float16},
                                                         {"bf16", Dtype::bfloat16},
                                                         {"fp32", Dtype::float32},
                                                         {"f32", Dtype::float32},
                                                         {"fp64", Dtype::float64},
                                                         {"f64", Dtype::float64},
                                                         {"double", Dtype::float64},
                                                         {"short", Dtype::int16},
                                                         {"long", Dtype::int64},
                                                         {"cfloat", Dtype::complex64},
                                                         {"cdouble", Dtype::complex128}});
  // Only with the prefix, since NumPy gives these two other sizes.
  if (name == "torch.float") return Dtype::float32;
  if (name == "torch.int") return Dtype::int32;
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
  std::vector<std::string> names;
  for (const DtypeInfo& row : dtype_table) {
    if (dtypes.contains(row.dtype)) names.emplace_back(row.name);
  }
  return detail::list_text(names, " or ");
}

}  // namespace strideguard
