#pragma once

#include <cctype>
#include <string>
#include <string_view>

namespace onnxfold {

inline std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(letter & 0xff));
  return lower;
}

}  // namespace onnxfold
