#pragma once

#include <map>

#include <strideguard/ir/judge.hpp>

// The words of --args. For example, `{0:x,8:x.stride(0)},out,1024` is a struct with a tensor at
// byte 0 and its stride at byte 8, then a tensor, and then a number.

namespace strideguard::audit {

struct Word {
  enum class Kind : std::uint8_t { unknown, null, number, name, stride, size };

  Kind kind = Kind::unknown;
  std::string text = "?";
  std::string name{};        ///< A tensor's, or in a contract, a parameter's.
  Argument number{};         ///< For a stride or a size, the axis.
  bool is_scalar = false;    ///< It was written as `scalar(8)`.
  std::int64_t scale = 1;    ///< Of a stride, as in `4*x.stride(0)`.
  std::size_t position = 0;  ///< Among the values of --args.

  /// An error about this word.
  InvalidArgument wrong(std::string_view complaint) const;
};

/// The parts between the commas that are outside all braces, without their spaces.
std::vector<std::string> split_at_commas(std::string_view list);

class KernelArguments {
 public:
  /// Throws InvalidArgument.
  explicit KernelArguments(std::string_view list);

  /// The places that have a tensor or a null pointer.
  std::vector<ir::Field> pointers() const;
  /// One for each of the summary's parameters. Throws InvalidArgument unless they fit those.
  std::vector<Word> words_for(const ir::Summary& summary) const;

 private:
  Word field_for(const ir::Formal& formal) const;

  std::vector<Word> whole_;  ///< A struct is unknown here.
  std::map<ir::Field, Word> fields_;
};

/// The value of a word that is no tensor. Throws InvalidArgument unless it suits the parameter.
Argument value_for(const ir::Formal& formal, const Word& word);

}  // namespace strideguard::audit
