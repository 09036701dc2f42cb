#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/kernel.hpp>

namespace strideguard::detail {
namespace {

/// Pointers to integers and to vectors often carry the bits of other types, but a `float*` is read
/// as floats.
bool is_read_as_floats(const Parameter& typed) {
  return std::ranges::any_of(dtype_table, [&typed](const DtypeInfo& row) {
    return row.kind == DtypeKind::floating && typed.dtypes.contains(row.dtype) &&
           typed.align == row.size;
  });
}

}  // namespace

Contract make_contract(std::string kernel, std::vector<Parameter> declared,
                       std::span<const Parameter> signature) {
  for (std::size_t position = 0; position < declared.size(); ++position) {
    Parameter& parameter = declared[position];
    const Parameter& typed = signature[position];
    const auto contradiction = [&](std::string_view what) {
      return InvalidArgument(
          printable(concat("contract of ", kernel, ", parameter ", parameter.name, ": ", what)));
    };
    parameter.integer_type = typed.integer_type;
    if (!parameter.is_tensor()) continue;
    if (parameter.is_written() && typed.role == Role::in) {
      throw contradiction("it is declared as written, and the kernel takes a pointer to const");
    }
    if (parameter.dtypes.empty()) parameter.dtypes = typed.dtypes;
    if (parameter.dtypes != typed.dtypes && is_read_as_floats(typed)) {
      throw contradiction(concat("it is declared as ", parameter.dtypes,
                                 ", and the kernel takes a pointer to ", typed.dtypes));
    }
    // A malformed alignment is left for Contract to report.
    if (parameter.align > 0 && typed.align % parameter.align == 0) parameter.align = typed.align;
  }
  const auto remaining = signature.subspan(declared.size());
  declared.insert(declared.end(), remaining.begin(), remaining.end());
  return {std::move(kernel), std::move(declared)};
}

}  // namespace strideguard::detail
