#include "tool/driver/optimize/shell.h"

#include <algorithm>
#include <cctype>

#include "core/base/text.h"

namespace onnxfold {

std::string shellWord(std::string_view text) {
  const auto isPlain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_-+./:,@%").find(letter) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, isPlain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return word + "'";
}

std::string shellFlag(std::string_view flag, std::string_view value) {
  return cat(flag, value.starts_with('-') ? '=' : ' ', shellWord(value));
}

std::string shellPath(const std::string& path) { return shellWord(path.starts_with('-') ? "./" + path : path); }

}  // namespace onnxfold
