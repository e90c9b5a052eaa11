#include "io/data/utf32.h"

#include <bit>
#include <cstdint>

namespace onnxfold {
namespace {

constexpr char32_t kReplacement = 0xfffd;

bool isCharacter(char32_t code) { return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff); }

int utf8Length(char32_t code) {
  return 1 + (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
}

}  // namespace

std::string toUtf8(std::u32string_view text) {
  std::string out;
  for (char32_t code : text) {
    if (!isCharacter(code)) code = kReplacement;
    const int length = utf8Length(code);
    const char32_t lead = length == 1 ? 0 : 0xff00 >> length;
    out += static_cast<char>(lead | code >> 6 * (length - 1));
    for (int i = length - 2; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
  }
  return out;
}

std::u32string toUtf32(std::string_view text) {
  std::u32string out;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int ones = std::countl_one(lead);
    char32_t code = lead & (0x7f >> ones);
    int length = 1;
    for (; length < ones && at < text.size() && (text[at] & 0xc0) == 0x80; ++length)
      code = code << 6 | (text[at++] & 0x3f);
    const bool isValid = ones == 0 || (length > 1 && length == ones && isCharacter(code) && utf8Length(code) == length);
    out += isValid ? code : kReplacement;
  }
  return out;
}

}  // namespace onnxfold
