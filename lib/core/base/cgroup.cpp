#include "core/base/cgroup.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/base/text.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

/// None for a file that is missing.
std::vector<std::string> linesOf(const fs::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

/// mountinfo spells spaces and backslashes as three octal digits.
std::string unescaped(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1))
    text.replace(at, 4, 1, static_cast<char>(std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8)));
  return text;
}

/// The process's group in the hierarchy with these controllers. That of v2 lists none.
fs::path groupIn(const std::vector<std::string>& memberships, const std::vector<std::string>& controllers) {
  for (const std::string& line : memberships) {
    const size_t first = line.find(':') + 1, second = line.find(':', first);
    if (second == std::string::npos) continue;
    const std::string controller = line.substr(first, std::min(second, line.find(',', first)) - first);
    if (std::ranges::count(controllers, controller) > 0) return line.substr(second + 1);
  }
  return {};
}

/// "max", -1 and a missing file all mean no limit, and give none above 0.
void addLimitsOf(const fs::path& group, CgroupLimits& limits) {
  const auto tighten = [](std::optional<double>& limit, double value) {
    if (value > 0) limit = std::min(limit.value_or(value), value);
  };
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (period > 0) tighten(limits.cores, quota / period);
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    double bytes = 0;
    std::ifstream(group / name) >> bytes;
    tighten(limits.bytes, bytes);
  }
}

}  // namespace

CgroupLimits cgroupLimits(const std::string& process) {
  const std::vector<std::string> memberships = linesOf(process + "/cgroup");
  CgroupLimits limits;
  for (const std::string& mount : linesOf(process + "/mountinfo")) {
    // ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS
    const std::vector<std::string> fields = split(mount, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (type != "cgroup" && type != "cgroup2") continue;
    const fs::path group =
        groupIn(memberships, type == "cgroup" ? split(fields.back(), ',') : std::vector{std::string()});
    // A container may see its own group as the top of the mount, and be in one below that.
    const fs::path below = group.lexically_relative(unescaped(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    fs::path folder = unescaped(fields[4]);
    addLimitsOf(folder, limits);
    for (const fs::path& part : below) addLimitsOf(folder /= part, limits);
  }
  return limits;
}

}  // namespace onnxfold
