#include <algorithm>
#include <ostream>

#include <strideguard/detail/text.hpp>

#include "text.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using Element = FlatRead::Element;

constexpr std::string_view indent = "    ";

bool is_outside(const FlatRead& flat, std::int64_t position) {
  return position < 0 || position >= flat.end;
}

/// "[0, 2, :8]"
std::string row_label(std::span<const Element> row) {
  std::vector<std::string> items;
  for (std::size_t axis = 0; axis < row.front().index.size(); ++axis) {
    const bool runs = row.front().index[axis] != row.back().index[axis];
    items.push_back(runs ? concat(":", row.size()) : concat(row.front().index[axis]));
  }
  return concat("[", detail::list_text(items, ", "), "]");
}

void write_corner(std::ostream& out, const FlatRead& flat, Style style) {
  std::size_t width = 0;
  for (const Element& element : flat.corner) {
    width = std::max({width, concat(element.should_read).size(), concat(element.reads).size()});
  }
  const auto padded = [width](std::int64_t position) {
    return concat(std::string(width - concat(position).size(), ' '), position);
  };
  std::vector<Row> rows{{"index", "should read", "a flat kernel reads"}};
  for (std::span rest(flat.corner); !rest.empty(); rest = rest.subspan(flat.columns)) {
    Row& row = rows.emplace_back(Row{row_label(rest.first(flat.columns)), "", ""});
    for (const Element& element : rest.first(flat.columns)) {
      const std::string read = padded(element.reads);
      row[1] += concat(padded(element.should_read), " ");
      row[2] += is_outside(flat, element.reads)        ? style.red(read + "! ")
                : element.reads != element.should_read ? style.yellow(read + "* ")
                                                       : read + "  ";
    }
  }
  write_columns(out, rows, indent);
}

std::string counts_text(const FlatRead& flat) {
  if (flat.wrong + flat.out_of_bounds == 0) {
    return concat("A flat kernel reads the right element each time: 0 wrong of ", flat.reads,
                  ", and 0 out of bounds.");
  }
  return concat("Of ", flat.reads, " reads, ", flat.is_exact ? "" : "at least ", flat.wrong,
                " wrong (*), and ", flat.out_of_bounds, " out of bounds (!).");
}

std::string first_wrong_text(const FlatRead& flat, const Element& first) {
  const auto place = [](std::int64_t position, const std::optional<Number>& value) {
    return concat("position ", position, value ? concat(" (", number_text(*value), ")") : "");
  };
  return concat("The first wrong one is ", detail::shape_text(first.index), ": it lies at ",
                place(first.should_read, flat.right_value), ", and the kernel reads ",
                place(first.reads, flat.read_value), ".");
}

}  // namespace

void write_flat_read(std::ostream& out, const TensorReport& tensor, Style style) {
  const FlatRead& flat = *tensor.flat_read;
  out << "\n  " << style.bold(name_text(tensor.tensor.name));
  if (flat.reads == 0) {
    out << " is empty, so a kernel reads nothing of it.\n";
    return;
  }
  out << " under a kernel that takes it to be contiguous, by position in its storage:\n\n";
  write_corner(out, flat, style);
  out << '\n' << detail::wrapped(indent, counts_text(flat)) << '\n';
  if (flat.first_wrong) {
    out << detail::wrapped(indent, first_wrong_text(flat, *flat.first_wrong)) << '\n';
  }
}

}  // namespace strideguard::audit
