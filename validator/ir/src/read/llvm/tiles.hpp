#pragma once

#include "read/llvm/descriptors.hpp"
#include "read/llvm/translator.hpp"

// Describes a copy through a TMA descriptor as the loops that would copy its box one element at a
// time, so that the judge needs no rule for the copy engine. The engine leaves out each element
// that is outside the descriptor's sizes, which makes those sizes a mask.
//
// For example, take a box of 16 by 32 floats at the corner (r, c), with the sizes (m, n) and a row
// stride of s bytes. With i in 0..15 and j in 0..31, it touches 4 bytes at the offset
// `(r + i) * s + (c + j) * 4`, if 0 <= r + i < m and 0 <= c + j < n.

namespace strideguard::ir {

/// The accesses of a copy, with offsets from its descriptor's base. Their conditions leave out the
/// way to the instruction and its predicate, and they have no pointer and no line yet.
std::vector<Access> tile_accesses(const TileCopy& copy, const Descriptor& descriptor,
                                  Translator& translator, Summary& summary);

/// Adds a loop that goes round `times` times, and at least once. Returns its number.
std::int64_t add_counted_loop(Summary& summary, Id times);

}  // namespace strideguard::ir
