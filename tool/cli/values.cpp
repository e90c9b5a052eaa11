#include "tool/cli/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "core/base/error.h"
#include "tool/driver/run/lowercase.h"

namespace onnxfold::tool {
namespace {

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r") - first + 1);
}

template <class Number>
std::optional<Number> toNumber(std::string_view text) {
  text = trimmed(text);
  Number number{};
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

int64_t parseInteger(std::string_view text, int64_t lowest, int64_t highest) {
  const std::optional<int64_t> number = toNumber<int64_t>(text);
  require(number.has_value(), quote(text), " is not a whole number");
  require(*number >= lowest, "it must be at least ", lowest, ", not ", *number);
  require(*number <= highest, "it must be at most ", highest, ", not ", *number);
  return *number;
}

double parseReal(std::string_view text) {
  const std::optional<double> number = toNumber<double>(text);
  require(number && std::isfinite(*number), quote(text), " is not a number");
  return *number;
}

double parseAmount(std::string_view text) {
  const double number = parseReal(text);
  require(number >= 0, "it must not be negative");
  return number;
}

double parsePercent(std::string_view text) {
  return parseAmount(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
}

uint64_t parseSize(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 14> kUnits = {{{"", 1},
                                                                           {"b", 1},
                                                                           {"k", 0x1p10},
                                                                           {"kib", 0x1p10},
                                                                           {"kb", 1e3},
                                                                           {"m", 0x1p20},
                                                                           {"mib", 0x1p20},
                                                                           {"mb", 1e6},
                                                                           {"g", 0x1p30},
                                                                           {"gib", 0x1p30},
                                                                           {"gb", 1e9},
                                                                           {"t", 0x1p40},
                                                                           {"tib", 0x1p40},
                                                                           {"tb", 1e12}}};
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const std::string unit = lowercase(trimmed(text.substr(digits)));
  const std::optional<double> number = toNumber<double>(text.substr(0, digits));
  for (const auto& [name, bytes] : kUnits) {
    if (number && unit == name && *number * bytes < 0x1p63) return static_cast<uint64_t>(*number * bytes);
  }
  badInput(quote(text), " is not a size such as 4096, 64KiB or 100MB");
}

std::vector<int64_t> parseShape(std::string_view text) {
  std::string bare(trimmed(text));
  if ((bare.starts_with('[') && bare.ends_with(']')) || (bare.starts_with('(') && bare.ends_with(')'))) {
    bare = bare.substr(1, bare.size() - 2);
    // Python prints a shape of rank 1 as "(3,)".
    if (bare.ends_with(',')) bare.pop_back();
    if (trimmed(bare).empty()) return {};
  }
  std::replace_if(bare.begin(), bare.end(), [](char letter) { return letter == 'x' || letter == 'X'; }, ',');
  std::vector<int64_t> shape;
  for (const std::string& part : split(bare, ',')) {
    const std::optional<int64_t> size = toNumber<int64_t>(part);
    shape.push_back(size.value_or(-1));
  }
  require(!shape.empty() && *std::min_element(shape.begin(), shape.end()) >= 0, quote(text),
          " is not a shape such as 1,3,224,224 or 1x3x224x224");
  return shape;
}

std::vector<std::string> parseList(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string& item : split(text, ',')) {
    if (!trimmed(item).empty()) items.emplace_back(trimmed(item));
  }
  require(!items.empty(), "the list is empty");
  return items;
}

std::pair<std::string, std::string> splitRange(std::string_view text) {
  const size_t dots = text.find("..");
  require(dots != std::string_view::npos, quote(text), " is not a range such as 0..255");
  return {std::string(text.substr(0, dots)), std::string(text.substr(dots + 2))};
}

std::pair<std::string, std::string> splitNamed(std::string_view text) {
  const size_t sign = text.find_last_of(":=");
  if (sign == std::string_view::npos) return {"", std::string(text)};
  return {std::string(text.substr(0, sign)), std::string(text.substr(sign + 1))};
}

}  // namespace onnxfold::tool
