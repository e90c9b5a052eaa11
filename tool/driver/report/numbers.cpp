#include "tool/driver/report/numbers.h"

#include <array>
#include <cstdio>

#include "core/base/text.h"

namespace onnxfold::report {
namespace {

std::string threeDigits(double value) { return fixed(value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0); }

}  // namespace

std::string fixed(double value, int decimals) {
  std::array<char, 400> buffer;
  std::snprintf(buffer.data(), buffer.size(), "%.*f", decimals, value);
  return buffer.data();
}

std::string significant(double value, int digits) {
  std::array<char, 64> buffer;
  std::snprintf(buffer.data(), buffer.size(), "%.*g", digits, value);
  return buffer.data();
}

std::string duration(double ms) {
  if (ms < 0.9995) return threeDigits(ms * 1000) + " us";
  return ms < 999.5 ? threeDigits(ms) + " ms" : threeDigits(ms / 1000) + " s";
}

std::string metric(double value, std::string_view unit) {
  if (value < 1000) return cat(fixed(value, 0), unit.empty() ? "" : " ", unit);
  constexpr std::string_view kPrefixes = "kMGTPE";
  size_t prefix = 0;
  value /= 1000;
  for (; value >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return cat(threeDigits(value), ' ', kPrefixes[prefix], unit);
}

std::string percent(double share) { return fixed(100 * share, 1) + "%"; }

std::string counted(uint64_t count, std::string_view noun) {
  return cat(count, ' ', noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

}  // namespace onnxfold::report
