#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// Values as users type them. Each function throws BadInput with what it expected.
namespace onnxfold::tool {

int64_t parseInteger(std::string_view text, int64_t lowest, int64_t highest = INT32_MAX);
double parseReal(std::string_view text);
/// Finite, and 0 or more.
double parseAmount(std::string_view text);
/// "5" or "5%".
double parsePercent(std::string_view text);
/// "4096", "64K", "1.5MiB", "100MB". K, M and G alone count in 1024s.
uint64_t parseSize(std::string_view text);
/// "1,3,224,224", "1x3x224x224", "[1, 3, 224, 224]", or "[]" for a scalar.
std::vector<int64_t> parseShape(std::string_view text);
/// "A,B", with spaces around the items ignored.
std::vector<std::string> parseList(std::string_view text);
/// The ends of "LOW..HIGH"; either may be empty.
std::pair<std::string, std::string> splitRange(std::string_view text);
/// "NAME:VALUE" or "NAME=VALUE". The name may hold either sign itself, and is empty if there is only a value.
std::pair<std::string, std::string> splitNamed(std::string_view text);

}  // namespace onnxfold::tool
