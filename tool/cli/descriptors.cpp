#include "tool/cli/descriptors.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <list>

#include "core/base/file.h"
#include "core/base/text.h"

namespace onnxfold::tool {
namespace {

constexpr std::string_view kPrefix = "fd:";

}  // namespace

std::optional<int> descriptorIn(const std::string& argument) {
  if (!argument.starts_with(kPrefix)) return std::nullopt;
  int number = 0;
  const auto [end, failure] = std::from_chars(&argument[kPrefix.size()], argument.data() + argument.size(), number);
  return failure == std::errc() && (*end == ':' || *end == '\0') ? std::optional(number) : std::nullopt;
}

ModelSource modelSource(const std::string& argument) {
  const std::optional<int> descriptor = descriptorIn(argument);
  if (!descriptor) return {argument};
  static std::list<MappedFile> files;
  const size_t colon = argument.find(':', kPrefix.size());
  return {colon == std::string::npos ? argument : argument.substr(colon + 1),
          files.emplace_back(cat("/proc/self/fd/", *descriptor)).text()};
}

Flag modelFlag(std::string names, std::string value, std::string help, ModelSource& target, unsigned traits) {
  return {std::move(names), std::move(value), std::move(help),
          [&target](const std::string& text) { target = modelSource(text); }, traits | Flag::kPath};
}

bool writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace onnxfold::tool
