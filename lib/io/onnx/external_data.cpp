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

bool isHidden(const fs::path& relative) {
  return std::any_of(relative.begin(), relative.end(), [](const fs::path& part) {
    return part.native().starts_with('.') && part != "." && part != "..";
  });
}

/// The model's folder, and that of the file which it links to. In Hugging Face's cache every file is a link into its
/// repository's `blobs`, and from there perhaps into a store that all repositories share.
std::vector<fs::path> dataFolders(const fs::path& model, const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> folders = {fs::canonical(folder, error), fs::canonical(model, error).parent_path()};
  const fs::path blobs = fs::canonical((folder / fs::read_symlink(model, error)).parent_path(), error);
  const fs::path store = blobs.parent_path().parent_path() / "blobs";
  if (blobs.filename() == "blobs" && fs::exists(store / ".huggingface-shared-blobs", error))
    folders.insert(folders.end(), {blobs, store});
  return folders;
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

std::string withSlashes(std::string_view location) {
  std::string portable(location);
  std::replace(portable.begin(), portable.end(), '\\', '/');
  return portable;
}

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
  const std::string portable = withSlashes(location);
  const std::string subject = cat("its data file ", quote(location));
  if (portable[0] == '/' || portable.find(":/") == 1) {
    badInput(subject, " has an absolute path; it must lie under the model's folder");
  }
  if (*fs::path(portable).lexically_normal().begin() == "..") badInput(subject, " lies outside the model's folder");
  // A model that is being written has hidden names, and is read back.
  const bool isStaged = AtomicFile::isTemporary(model_) && AtomicFile::isTemporary(portable);
  constexpr std::string_view kHidden = "a hidden file or folder, where keys and settings are kept, not weights";
  if (!isStaged && isHidden(portable)) badInput(subject, " names ", kHidden);

  const fs::path folder = model_.has_parent_path() ? model_.parent_path() : ".";
  std::error_code error;
  fs::path file = fs::canonical(folder / portable, error);
  if (error) badInput(subject, " cannot be read: ", error.message());
  std::vector<fs::path> homes = dataFolders(model_, folder);
  std::erase_if(homes, [&](const fs::path& home) { return !isUnder(file, home); });
  if (homes.empty()) badInput(subject, " is a link that leads outside the model's folder");
  const auto hidesFile = [&](const fs::path& home) { return isHidden(file.lexically_relative(home)); };
  if (!isStaged && std::all_of(homes.begin(), homes.end(), hidesFile)) badInput(subject, " is a link to ", kHidden);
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
