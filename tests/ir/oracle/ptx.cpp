#include "ptx.hpp"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

namespace strideguard::oracle {
namespace {

using llvm::StringRef;
using Words = llvm::SmallVector<StringRef>;

std::optional<PtxOperand> parse_operand(StringRef word) {
  PtxOperand operand{.is_register = word.consume_front("$")};
  if (word.getAsInteger(0, operand.value)) return std::nullopt;
  return operand;
}

Words words_of(StringRef text, StringRef separators = " \t\n,+{}[]") {
  Words words;
  llvm::SplitString(text, words, separators);
  return words;
}

/// 16 for "ld.global.v4.b32", and 4 for "atom.global.add.f16x2".
std::int64_t width_of(StringRef mnemonic) {
  std::int64_t lanes = 1;
  std::int64_t bits = 0;
  for (StringRef part : words_of(mnemonic, ".")) {
    std::int64_t number = 0;
    if (part.consume_front("v") && !part.getAsInteger(10, number)) lanes = number;
    const std::int64_t packed = part.consume_back("x2") ? 2 : 1;
    if (!part.ltrim("bfsu").getAsInteger(10, number) && !llvm::isDigit(part.front())) {
      bits = number * packed;
    }
  }
  return lanes * bits / 8;
}

std::optional<PtxAccess> parse_access(StringRef statement) {
  PtxAccess access;
  if (statement.consume_front("@")) {
    access.is_negated = statement.consume_front("!");
    const auto [predicate, rest] = statement.split(' ');
    access.predicate = parse_operand(predicate);
    if (!access.predicate) return std::nullopt;
    statement = rest;
  }
  // The global address is in the last brackets, also for a copy to shared memory.
  const auto [inside, after] = statement.rsplit('[').second.split(']');
  const Words place = words_of(inside);
  const std::optional<PtxOperand> address = place.empty() ? std::nullopt : parse_operand(place[0]);
  if (!address) return std::nullopt;
  access.address = *address;
  if (place.size() > 1 && place[1].getAsInteger(0, access.displacement)) return std::nullopt;

  const StringRef mnemonic = words_of(statement).front();
  access.width = width_of(mnemonic);
  if (mnemonic.starts_with("cp.async.ca.") || mnemonic.starts_with("cp.async.cg.")) {
    const Words sizes = words_of(after);
    if (sizes.empty() || sizes[0].getAsInteger(0, access.width)) return std::nullopt;
    if (sizes.size() > 1) access.source_size = parse_operand(sizes[1]);
  } else if (mnemonic.starts_with("st.")) {
    access.kind = Touch::Kind::store;
  } else if (mnemonic.starts_with("atom.") || mnemonic.starts_with("red.")) {
    access.kind = Touch::Kind::atomic;
  } else if (!mnemonic.starts_with("ld.")) {
    return std::nullopt;
  }
  if (access.width == 0) return std::nullopt;
  return access;
}

}  // namespace

Ptx parse_ptx(const std::string& text, std::size_t outputs) {
  Ptx ptx;
  ptx.fallbacks.resize(outputs);
  for (const StringRef statement : words_of(text, ";")) {
    const Words words = words_of(statement);
    if (statement.contains(".global")) {
      const bool is_second = ptx.access.has_value();
      ptx.access = parse_access(statement.trim());
      if (is_second || !ptx.access) return {.is_understood = false};
    } else if (words.size() == 3 && words[0].starts_with("mov.")) {
      const std::optional<PtxOperand> target = parse_operand(words[1]);
      if (target && target->value < std::ssize(ptx.fallbacks)) {
        ptx.fallbacks[target->value] = parse_operand(words[2]);
      }
    }
  }
  return ptx;
}

}  // namespace strideguard::oracle
