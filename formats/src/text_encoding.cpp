#include <iconv.h>

#include <memory>

#include "json.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// By the byte-order mark or, since a JSON text starts with ASCII, by where the zero byte is.
const char* utf16_variant(std::string_view text) {
  if (text.size() < 2) return nullptr;
  if (text.starts_with("\xFF\xFE") || (text[0] != '\0' && text[1] == '\0')) return "UTF-16LE";
  if (text.starts_with("\xFE\xFF") || (text[0] == '\0' && text[1] != '\0')) return "UTF-16BE";
  return nullptr;
}

}  // namespace

std::string convert_to_utf8(std::string_view text, const char* encoding) {
  iconv_t handle = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(handle) == -1) fail("this system cannot convert ", encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> closer(handle, iconv_close);

  std::string converted(2 * text.size(), '\0');
  char* in = const_cast<char*>(text.data());
  char* out = converted.data();
  std::size_t in_left = text.size();
  std::size_t out_left = converted.size();
  iconv(handle, &in, &in_left, &out, &out_left);
  converted.resize(converted.size() - out_left);
  return converted;
}

std::string to_utf8(std::string_view text) {
  const char* encoding = utf16_variant(text);
  std::string utf8 = encoding != nullptr ? convert_to_utf8(text, encoding) : std::string(text);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (utf8.starts_with(byte_order_mark)) utf8.erase(0, byte_order_mark.size());
  return utf8;
}

std::string latin1_to_utf8(std::string_view text) {
  return is_ascii(text) ? std::string(text) : convert_to_utf8(text, "ISO-8859-1");
}

std::string valid_utf8(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace strideguard::detail
