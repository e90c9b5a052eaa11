#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

namespace onnxfold {
namespace {

template <class... Arguments>
void appendNumber(std::string& out, Arguments... number) {
  std::array<char, 40> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number...).ptr);
}

/// The length of the character at the front if it is well-formed and harmless, else 0.
size_t harmlessPrefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool invalid = code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff);
  const bool steers = code < 0xa0 || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return overlong || invalid || steers ? 0 : length;
}

size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t changed = diagonal + (std::tolower(letter & 0xff) == std::tolower(b[j - 1] & 0xff) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({changed, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

void Piece::appendTo(std::string& out) const {
  switch (kind_) {
    case Kind::Text: out += text_; break;
    case Kind::Letter: out += static_cast<char>(integer_); break;
    case Kind::Signed: appendNumber(out, integer_); break;
    case Kind::Unsigned: appendNumber(out, static_cast<uint64_t>(integer_)); break;
    case Kind::Real: appendNumber(out, real_, std::chars_format::general, 6); break;
    case Kind::List:
      out += '[';
      for (size_t i = 0; i < list_.size(); ++i) {
        if (i > 0) out += ',';
        appendNumber(out, list_[i]);
      }
      out += ']';
      break;
  }
}

std::string concatenate(std::initializer_list<Piece> pieces) {
  std::string out;
  for (const Piece& piece : pieces) piece.appendTo(out);
  return out;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out;
  while (!text.empty()) {
    const size_t length = harmlessPrefix(text);
    out += length > 0 ? std::string(text.substr(0, length)) : cat("\\x", kHex[text[0] >> 4 & 15], kHex[text[0] & 15]);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string quote(std::string_view name) {
  constexpr size_t kLongest = 200;
  return cat('\'', printable(name.substr(0, kLongest)), name.size() > kLongest ? "...'" : "'");
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < parts.size(); ++i) out.append(i > 0 ? separator : "").append(parts[i]);
  return out;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    parts.emplace_back(text.substr(0, end));
  }
  parts.emplace_back(text);
  return parts;
}

std::string formatBytes(uint64_t bytes) {
  if (bytes < 1024) return cat(bytes, " B");
  auto amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; bytes >> 20 > 0; bytes >>= 10, ++unit) amount /= 1024;
  std::string out;
  appendNumber(out, amount, std::chars_format::fixed, 1);
  return cat(out, ' ', "KMGTPE"[unit], "iB");
}

std::string didYouMean(std::string_view given, const std::vector<std::string>& candidates) {
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, given.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const bool contains = given.size() >= 3 && candidate.find(given) != std::string::npos;
    const size_t distance = std::min(editDistance(given, candidate), contains ? 2 : SIZE_MAX);
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest != nullptr ? cat("; did you mean ", quote(*nearest), "?") : "";
}

}  // namespace onnxfold
