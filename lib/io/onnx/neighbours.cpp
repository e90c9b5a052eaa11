#include "io/onnx/neighbours.h"

#include "core/base/error.h"
#include "io/onnx/external_data.h"
#include "io/onnx/load.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

/// Where the file system ignores case, one entry has several spellings.
bool isSameEntry(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return a == b || (fs::equivalent(a, b, error) && !fs::is_symlink(a, error) && !fs::is_symlink(b, error) &&
                    fs::hard_link_count(a, error) == 1);
}

}  // namespace

fs::path entryOf(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path.has_parent_path() ? path.parent_path() : ".", ignored) / path.filename();
}

bool leadsThrough(fs::path path, const fs::path& station) {
  constexpr int kMaxLinks = 40;
  const fs::path wanted = entryOf(station);
  std::error_code notALink;
  for (int hop = 0; hop <= kMaxLinks && !notALink; ++hop) {
    path = entryOf(path);
    if (isSameEntry(path, wanted)) return true;
    path = path.parent_path() / fs::read_symlink(path, notALink);
  }
  return false;
}

Neighbours::Neighbours(const fs::path& destination) {
  const fs::path folder = destination.has_parent_path() ? destination.parent_path() : ".";
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path& model = entry->path();
    if (!entry->is_regular_file(ignored) || AtomicFile::isTemporary(model)) continue;
    try {
      const std::optional<std::set<std::string>> locations = readLocations(model);
      // A link to the destination will lead to the new model.
      if (!locations || locations->empty() || leadsThrough(model, destination)) continue;
      for (const std::string& location : *locations) uses_.push_back({model, folder / withSlashes(location)});
    } catch (const Error&) {
      hasUnreadable_ = hasUnreadable_ || (model.extension() == ".onnx" && !leadsThrough(model, destination));
    }
  }
}

std::optional<fs::path> Neighbours::userOf(const fs::path& file) const {
  for (const Use& use : uses_) {
    if (leadsThrough(use.data, file)) return use.model;
  }
  return std::nullopt;
}

}  // namespace onnxfold
