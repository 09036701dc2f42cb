#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>

#include <strideguard/detail/text.hpp>

#include "diff.hpp"
#include "text.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;
using detail::rough_text;
using DiffJson = nlohmann::ordered_json;

constexpr auto status_names =
    std::to_array<std::string_view>({"same", "same in another layout", "no values",
                                     "within tolerance", "different", "only in A", "only in B"});

std::string_view status_name(TensorDiff::Status status) {
  return status_names[static_cast<std::size_t>(status)];
}

/// "[0:4, 96:100]", as a slice in Python.
std::string where_text(const Difference& difference) {
  std::string text;
  for (std::size_t axis = 0; axis < difference.lowest.size(); ++axis) {
    text +=
        concat(axis > 0 ? ", " : "", difference.lowest[axis], ":", difference.highest[axis] + 1);
  }
  return concat("[", text, "]");
}

std::string ulps_text(double ulps) {
  return ulps < 1e6 ? concat(std::llround(ulps)) : rough_text(ulps);
}

Row diff_row(const TensorDiff& tensor) {
  Row row{name_text(tensor.name),
          std::string(status_name(tensor.status)),
          "",
          "",
          "",
          "",
          tensor.cause};
  if (tensor.status == TensorDiff::Status::other_layout) {
    row.back() = detail::printable(concat("B is ", tensor.b));
  }
  if (!tensor.difference) return row;
  const Difference& difference = *tensor.difference;
  row[2] = concat(difference.differing, " of ", difference.elements);
  row[3] = difference.ulps ? ulps_text(*difference.ulps) : "";
  row[4] = rough_text(difference.relative);
  row[5] = concat(tensor.part, where_text(difference));
  return row;
}

/// With the digits that tell it from its neighbours, as a float32 if it is one.
std::string exact_text(const Number& number) {
  const double* const real = std::get_if<double>(&number);
  if (real == nullptr) return number_text(number);
  const detail::FloatFormat format = info(Dtype::float32).format;
  const bool is_float = detail::decode(detail::encode(*real, format), format) == *real;
  return detail::real_text(*real, is_float ? Dtype::float32 : Dtype::float64);
}

void write_first(std::ostream& out, const TensorDiff& tensor) {
  out << "\nThe first that differs is " << name_text(tensor.name) << ".\n";
  out << "  A: " << detail::printable(tensor.a) << "\n  B: " << detail::printable(tensor.b) << '\n';
  if (const std::optional<Difference>& difference = tensor.difference) {
    out << "  The worst element is " << tensor.part << detail::shape_text(difference->worst) << ": "
        << exact_text(difference->first_value) << " in A, and "
        << exact_text(difference->second_value) << " in B.\n";
  }
  if (!tensor.cause.empty()) out << "  Likely cause: " << tensor.cause << ".\n";
}

DiffJson json_value(const Number& number) {
  const double* const real = std::get_if<double>(&number);
  if (real != nullptr && !std::isfinite(*real))
    return std::isnan(*real) ? "nan" : detail::real_text(*real);
  return std::visit([](auto value) { return DiffJson(value); }, number);
}

DiffJson json_of(const TensorDiff& tensor) {
  const auto text_or_null = [](const std::string& text) {
    return text.empty() ? DiffJson() : DiffJson(text);
  };
  const auto list = [](const Dims& dims) { return std::vector(dims.begin(), dims.end()); };
  DiffJson json{{"name", tensor.name},
                {"status", status_name(tensor.status)},
                {"a", text_or_null(tensor.a)},
                {"b", text_or_null(tensor.b)},
                {"cause", text_or_null(tensor.cause)}};
  if (!tensor.part.empty()) json["part"] = tensor.part;
  if (!tensor.difference) return json;
  const Difference& difference = *tensor.difference;
  json.update(DiffJson{{"elements", difference.elements},
                       {"differing", difference.differing},
                       {"relative", json_value(difference.relative)},
                       {"largest", json_value(difference.largest)},
                       {"ulps", difference.ulps ? DiffJson(*difference.ulps) : DiffJson()},
                       {"new_nonfinite", difference.new_specials},
                       {"lost_nonfinite", difference.lost_specials},
                       {"lowest", list(difference.lowest)},
                       {"highest", list(difference.highest)},
                       {"worst",
                        {{"index", list(difference.worst)},
                         {"a", json_value(difference.first_value)},
                         {"b", json_value(difference.second_value)}}}});
  return json;
}

std::string ascii_json(const DiffJson& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, DiffJson::error_handler_t::replace);
}

}  // namespace

void write_text(std::ostream& out, const DiffReport& report) {
  out << "A: " << detail::printable(report.a) << "\nB: " << detail::printable(report.b) << "\n\n";
  std::vector<Row> rows{{"tensor", "status", "elements", "ulps", "relative", "where", "note"}};
  for (const TensorDiff& tensor : report.tensors) rows.push_back(diff_row(tensor));
  write_columns(out, rows);

  std::vector<std::string> counts;
  for (std::size_t i = 0; i < status_names.size(); ++i) {
    const auto count =
        std::ranges::count(report.tensors, static_cast<TensorDiff::Status>(i), &TensorDiff::status);
    if (count > 0) counts.push_back(concat(count, " ", status_names[i]));
  }
  out << '\n'
      << counted(report.tensors.size(), "tensor") << ": " << detail::list_text(counts, ", ")
      << ".\n";
  if (report.first) write_first(out, report.tensors[*report.first]);
  if (!report.jump) return;
  const TensorDiff& jump = report.tensors[*report.jump];
  const bool has_specials = jump.difference->new_specials + jump.difference->lost_specials > 0;
  out << "\nThe relative difference jumps at " << name_text(jump.name) << ", from "
      << rough_text(report.before_jump) << " to "
      << (has_specials ? "NaN or infinity" : rough_text(jump.difference->relative)) << ".\n";
}

void write_json(std::ostream& out, const DiffReport& report) {
  const auto name_at = [&](std::optional<std::size_t> at) {
    return at ? DiffJson(report.tensors[*at].name) : DiffJson();
  };
  std::string head = ascii_json({{"version", 1},
                                 {"a", report.a},
                                 {"b", report.b},
                                 {"tolerance", report.tolerance},
                                 {"first", name_at(report.first)},
                                 {"jump", name_at(report.jump)}});
  head.back() = ',';
  out << head << R"("tensors":[)";
  for (std::size_t i = 0; i < report.tensors.size(); ++i) {
    out << (i > 0 ? ",\n" : "\n") << ascii_json(json_of(report.tensors[i]));
  }
  out << "]}\n";
}

}  // namespace strideguard::audit
