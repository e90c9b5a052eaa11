#include "runtime/opencl/device/disk_cache.h"

#include <cstdlib>
#include <filesystem>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/hash.h"

namespace onnxfold::opencl {
namespace {

constexpr int kFormatVersion = 1;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string DiskCache::defaultRoot() {
  if (const std::string own = environment("ONNXFOLD_CACHE_DIR"); !own.empty()) return own + "/opencl";
  if (const std::string xdg = environment("XDG_CACHE_HOME"); !xdg.empty()) return xdg + "/onnxfold/opencl";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/onnxfold/opencl";
}

DiskCache::DiskCache(const std::string& root, std::string_view owner)
    : owner_(owner), folder_(root.empty() ? "" : cat(root, "/", hashText(owner))) {}

std::string DiskCache::pathOf(std::string_view kind, std::string_view key) const {
  return cat(folder_, "/", hashText(key), ".", kind);
}

std::string DiskCache::header(std::string_view key, std::string_view content) const {
  return cat("onnxfold-opencl ", kFormatVersion, " ", hashText(key, hashText(owner_)), " ", hashText(content), "\n");
}

std::optional<std::string> DiskCache::load(std::string_view kind, std::string_view key) const {
  const std::string path = pathOf(kind, key);
  std::error_code ignored;
  if (folder_.empty() || !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  try {
    const std::string file = readFile(path);
    const size_t start = file.find('\n') + 1;
    std::string content = file.substr(start);
    if (file.compare(0, start, header(key, content)) != 0) return std::nullopt;
    return content;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void DiskCache::store(std::string_view kind, std::string_view key, std::string_view content) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    writeFile(pathOf(kind, key), cat(header(key, content), content));
  } catch (const Error&) {
    return;
  }
}

}  // namespace onnxfold::opencl
