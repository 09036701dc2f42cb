#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include <strideguard/contract.hpp>
#include <strideguard/dump.hpp>

namespace strideguard {

/// A contract from JSON in UTF-8 or UTF-16; docs/contracts.md lists the keys. Throws FormatError,
/// which names the key at fault and, for a misspelt word, the nearest valid one.
Contract parse_contract(std::string_view json);
Contract read_contract(const std::filesystem::path& path);

namespace detail {

/// In the order of the enum.
inline constexpr auto role_names = std::to_array<std::string_view>(
    {"in", "out", "inout", "scalar", "stride", "size", "undeclared"});

/// As JSON, with a line for each parameter.
std::string contract_text(const Contract& contract);

/// A file's bytes. Throws FormatError, at once if `is_text` holds of them and they are too many.
Bytes read_file(const std::filesystem::path& path, std::size_t max_text_bytes,
                bool (*is_text)(std::string_view));

/// Text in UTF-8 or UTF-16, as UTF-8.
std::string as_text(const Bytes& bytes);

/// One entry of "args" on its own, which messages call `place`. Its references are not followed.
Parameter parse_parameter(std::string_view json, std::string place);

}  // namespace detail
}  // namespace strideguard
