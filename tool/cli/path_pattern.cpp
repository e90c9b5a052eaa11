#include "tool/cli/path_pattern.h"

#include <fnmatch.h>

#include <set>

#include "core/base/error.h"

namespace onnxfold::tool {
namespace {

namespace fs = std::filesystem;

bool hasWildcard(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }
bool fits(const std::string& glob, const fs::path& name) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; }

}  // namespace

PathPattern::PathPattern(const fs::path& folder, const std::string& text) {
  require(!text.empty(), "a path is empty");
  require(text.find('\\') == std::string::npos, quote(text), " has a backslash; separate folders with /");
  std::error_code ignored;
  start_ = fs::absolute(folder / ".");
  for (const fs::path& part : fs::path(text)) {
    if (globs_.empty() && fs::exists(start_ / part, ignored)) {
      start_ /= part;
    } else if (!part.empty()) {
      globs_.push_back(part.string());
    }
  }
  if (!globs_.empty() && hasWildcard(text) && text.find('/') == std::string::npos) start_.clear();
}

bool PathPattern::startExists() const { return globs_.empty() || hasWildcard(globs_.front()); }

bool PathPattern::matches(const fs::path& file) const {
  if (start_.empty()) return fits(globs_.front(), file.filename());
  // Either path may be spelled through links, so each folder above the file is compared by identity.
  const fs::path whole = fs::absolute(file).lexically_normal();
  fs::path prefix;
  for (const fs::path& part : whole) {
    prefix /= part;
    std::error_code ignored;
    if (!fs::equivalent(prefix, start_, ignored)) continue;
    if (globs_.empty() || (prefix != whole && matchesBelowStart(whole.lexically_relative(prefix)))) return true;
  }
  return false;
}

bool PathPattern::matchesBelowStart(const fs::path& relative) const {
  // How many globs the parts so far may have used up.
  std::set<size_t> used = {0};
  for (const fs::path& part : relative) {
    std::set<size_t> next;
    for (size_t at = 0; at < globs_.size(); ++at) {
      if (!used.contains(at)) continue;
      if (globs_[at] == "**") {
        used.insert(at + 1);
        next.insert(at);
      } else if (fits(globs_[at], part)) {
        next.insert(at + 1);
      }
    }
    if (used.contains(globs_.size()) || next.contains(globs_.size())) return true;
    used = std::move(next);
  }
  return false;
}

}  // namespace onnxfold::tool
