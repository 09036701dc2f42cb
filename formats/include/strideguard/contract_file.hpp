#pragma once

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

/// One entry of "args" on its own, which messages call `place`. Its references are not followed.
Parameter parse_parameter(std::string_view json, std::string place);

}  // namespace detail
}  // namespace strideguard
