#include "search/signature.hpp"

#include <algorithm>
#include <array>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view white_space = " \t\r\n";

constexpr auto ours = std::to_array<std::pair<std::string_view, Signature>>({
    {"PK\3\4", Signature::zip},
    {"PK\5\6", Signature::zip},
    {"\x1F\x8B", Signature::gzip},
    {"\xFD\x37zXZ", Signature::compressed},
    {"\x28\xB5\x2F\xFD", Signature::compressed},
    {"\x50\x2A\x4D\x18", Signature::compressed},  // pzstd starts with a frame that is skipped.
    {"7z\xBC\xAF", Signature::tar_or_7z},
    {npy_signature, Signature::npy},
    {"\x80\2", Signature::pickle},
    {"\x80\3", Signature::pickle},
    {"\x80\4", Signature::pickle},
    {"\x80\5", Signature::pickle},
});

struct Foreign {
  std::string_view signature;
  std::string_view what;
};

/// Named, since their owners often take them for dumps.
constexpr auto foreign = std::to_array<Foreign>({
    {"Rar!\x1A", "a RAR archive; unpack it, and name the folder"},
    {"\x89HDF", "an HDF5 file, which is not read"},
    {"GGUF", "a GGUF model, which is not read"},
});

std::string_view from(std::string_view text, std::size_t position) {
  return text.substr(std::min(position, text.size()));
}

/// The format has no signature. It starts with a length far below 2^32, and then JSON.
bool looks_like_safetensors(std::string_view contents) {
  const std::string_view header = from(contents, 8).substr(0, 64);
  const bool is_small = from(contents, 4).starts_with("\0\0\0\0"sv);
  return is_small && from(header, header.find_first_not_of(white_space)).starts_with('{');
}

/// A tar starts with a member's name, which may be anything. Its header has an octal checksum, and
/// then a signature.
bool looks_like_tar(std::string_view contents) {
  return from(contents, 257).starts_with("ustar") &&
         contents.substr(148, 8).find_first_not_of("01234567 \0"sv) == std::string_view::npos &&
         contents.substr(148, 8).find_first_of("01234567") != std::string_view::npos;
}

/// It could be the length that a safetensors file starts with.
[[noreturn]] void fail_as_stub(std::string_view contents) {
  fail<NotADump>("it is not a tensor dump, or is truncated: all that it holds is ",
                 excerpt(contents));
}

}  // namespace

std::optional<std::string_view> failed_download(std::string_view text) {
  text = from(text, text.find_first_not_of(white_space));
  if (text.empty()) return "the file is empty";
  if (text.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer, not the file itself; run `git lfs pull`";
  }
  if (text.starts_with('<')) return "it is an HTML or XML page, as a failed download leaves";
  return std::nullopt;
}

Signature find_signature(std::string_view contents) {
  if (looks_like_tar(contents)) return Signature::tar_or_7z;
  // Early, since its length can be any other format's first bytes.
  if (looks_like_safetensors(contents)) return Signature::safetensors;
  for (const auto& [start, signature] : ours) {
    if (contents.starts_with(start)) return signature;
    if (!contents.empty() && start.starts_with(contents)) {
      fail<Truncated>("the file is truncated: it ends inside its signature");
    }
  }
  if (contents.starts_with("BZh") && from(contents, 4).starts_with("1AY&SY"))
    return Signature::compressed;
  for (const auto& [signature, what] : foreign) {
    if (contents.starts_with(signature)) fail<NotADump>("it is ", what);
  }
  if (contents.size() <= 8 && contents.find('\0') != std::string_view::npos) fail_as_stub(contents);

  const std::string text = to_utf8(contents.substr(0, 4096));
  const std::string_view words = from(text, text.find_first_not_of(white_space));
  if (words.starts_with('{') || words.starts_with('[')) return Signature::json;
  if (const auto cause = failed_download(words);
      cause && (!words.empty() || contents.size() < 4096)) {
    fail<FailedDownload>(*cause);
  }
  if (contents.size() <= 8) fail_as_stub(contents);
  // A layout file with a comment or a code fence before it, which the parser will point to.
  if (words.find("\"tensors\":") != std::string_view::npos) return Signature::json;
  // A length that no header can have, which the reader will say.
  if (from(contents, 8).starts_with("{\"") && printable(contents.substr(0, 8)).size() > 16) {
    return Signature::safetensors;
  }
  fail<NotADump>("it is not a tensor dump, or is damaged: it starts with ",
                 excerpt(contents.substr(0, 8)));
}

}  // namespace strideguard::detail
