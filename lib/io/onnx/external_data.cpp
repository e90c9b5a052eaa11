#include "io/onnx/external_data.h"

#include <algorithm>
#include <charconv>

#include "core/base/checked.h"
#include "io/data/foreign_file.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestCopy = 1024;

bool isUnder(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

uint64_t parseCount(const std::string& text, std::string_view what) {
  int64_t number = -1;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end || number < 0) {
    badInput("its external data's ", what, " ", quote(text), " is not a possible number of bytes");
  }
  return number;
}

}  // namespace

Tensor WeightFile::tensor(ElementType type, Shape shape, std::string_view range) const {
  const auto bytes = std::as_bytes(std::span(range));
  if (bytes.size() > kLargestCopy) return Tensor::borrowing(type, std::move(shape), bytes, shared_from_this());
  Tensor copy = Tensor::copyOf(type, std::move(shape), bytes);
  release(bytes);
  return copy;
}

fs::path DataFiles::resolve(const std::string& location) const {
  require(!location.empty(), "its external data has no location");
  require(location.find('\0') == std::string::npos, "its data file's name holds a NUL byte");
  std::string portable = location;
  std::replace(portable.begin(), portable.end(), '\\', '/');
  const std::string subject = cat("its data file ", quote(location));
  if (portable[0] == '/' || portable.find(":/") == 1) {
    badInput(subject, " has an absolute path; it must lie under the model's folder");
  }
  if (*fs::path(portable).lexically_normal().begin() == "..") badInput(subject, " lies outside the model's folder");

  const fs::path folder = model_.has_parent_path() ? model_.parent_path() : ".";
  std::error_code error;
  fs::path file = fs::canonical(folder / portable, error);
  if (error) badInput(subject, " cannot be read: ", error.message());
  if (!isUnder(file, fs::canonical(folder, error)) && !isUnder(file, fs::canonical(model_, error).parent_path())) {
    badInput(subject, " is a link that leads outside the model's folder");
  }
  return file;
}

const WeightFile& DataFiles::open(const std::string& location) {
  if (const auto known = byLocation_.find(location); known != byLocation_.end()) return *known->second;
  const fs::path path = resolve(location);
  if (!byPath_.contains(path)) {
    try {
      auto file = std::make_shared<WeightFile>(path);
      if (const auto verdict = nameFailedDownload(file->text())) badInput(*verdict);
      file->release(std::as_bytes(std::span(file->text())));
      byPath_.emplace(path, std::move(file));
    } catch (const Error& error) {
      badInput("its data file ", quote(location), " ", error.cause());
    }
  }
  return *byLocation_.emplace(location, byPath_.at(path).get()).first->second;
}

Tensor DataFiles::read(const DataReference& reference, ElementType type, Shape shape) {
  const uint64_t size = storageBytes(type, elementCount(shape));
  const std::string_view contents = open(reference.location).text();
  const uint64_t offset = reference.offset.empty() ? 0 : parseCount(reference.offset, "offset");
  // ONNX's own loader takes a length of 0 for none.
  const uint64_t length = reference.length.empty() ? 0 : parseCount(reference.length, "length");
  if (length != 0 && length != size) {
    badInput("its external data has a length of ", length, " bytes, but ", typeName(type), shape, " takes ", size);
  }
  if (offset > contents.size() || size > contents.size() - offset) {
    badInput("its data file ", quote(reference.location), " is too short: it has ", contents.size(), " bytes, but ",
             size, " are needed at offset ", offset);
  }
  return open(reference.location).tensor(type, std::move(shape), contents.substr(offset, size));
}

std::vector<fs::path> DataFiles::paths() const {
  std::vector<fs::path> paths;
  paths.reserve(byPath_.size());
  for (const auto& [path, file] : byPath_) paths.push_back(path);
  return paths;
}

uint64_t DataFiles::bytes() const {
  uint64_t total = 0;
  for (const auto& [path, file] : byPath_) total += file->text().size();
  return total;
}

}  // namespace onnxfold
