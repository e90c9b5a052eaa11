#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// Numbers as reports show them.
namespace onnxfold::report {

std::string fixed(double value, int decimals);
/// With this many significant digits, and an exponent where it needs one.
std::string significant(double value, int digits = 3);
/// "840 us", "12.3 ms", "1.50 s".
std::string duration(double ms);
/// "25.6 M", followed at once by the unit.
std::string metric(double value, std::string_view unit = "");
/// "12.5%" for 0.125.
std::string percent(double share);
/// "1 node", "2 nodes".
std::string counted(uint64_t count, std::string_view noun);

}  // namespace onnxfold::report
