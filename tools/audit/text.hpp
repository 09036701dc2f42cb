#pragma once

#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#include <strideguard/report.hpp>

#include "terminal.hpp"

// The report for people.

namespace strideguard::audit {

void write_report(std::ostream& out, const FileReport& file, Style style);

// Its parts, each in whole lines.
void write_table(std::ostream& out, std::span<const TensorReport* const> tensors, Style style);
void write_summary(std::ostream& out, const FileReport& file);
void write_flat_read(std::ostream& out, const TensorReport& tensor, Style style);

using Row = std::vector<std::string>;
/// Each column is as wide as its cells.
void write_columns(std::ostream& out, std::span<const Row> rows, std::string_view indent = "");

/// Safe to print, and never empty.
std::string name_text(std::string_view name);
/// "a, b and 7 more", for the first few of `count` names.
std::string names_text(std::span<const std::string> first, std::size_t count);
std::string number_text(const Number& number);
/// "1 tensor", "2 tensors"
std::string counted(std::size_t count, std::string_view noun);

}  // namespace strideguard::audit
