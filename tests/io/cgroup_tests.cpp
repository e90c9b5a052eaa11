#include <catch2/catch_test_macros.hpp>

#include "core/base/cgroup.h"
#include "tests/io/support.h"

namespace onnxfold::test {
namespace {

std::string mount(const char* root, const fs::path& folder, const char* type, const char* options) {
  return cat("30 20 0:26 ", root, ' ', folder.string(), " rw,relatime shared:4 - ", type, " cgroup ", options, '\n');
}

}  // namespace

TEST_CASE("the tightest limit of nested v2 cgroups counts") {
  const Folder folder;
  folder.write("proc/cgroup", "0::/pods/a:b/job\n");
  folder.write("proc/mountinfo", mount("/", folder / "my\\040groups", "cgroup2", "rw,nsdelegate"));
  CHECK(!cgroupLimits(folder / "proc").cores);
  folder.write("my groups/pods/cpu.max", "150000 100000\n");
  folder.write("my groups/pods/memory.max", "9000\n");
  folder.write("my groups/pods/a:b/cpu.max", "400000 100000\n");
  folder.write("my groups/pods/a:b/memory.max", "5000\n");
  folder.write("my groups/pods/a:b/job/cpu.max", "max 100000\n");
  folder.write("my groups/pods/a:b/job/memory.max", "max\n");
  folder.write("my groups/pods/other/memory.max", "1\n");
  CHECK(cgroupLimits(folder / "proc").cores == 1.5);
  CHECK(cgroupLimits(folder / "proc").bytes == 5000);
}

TEST_CASE("so does that of v1 cgroups, also below a container's own") {
  const Folder folder;
  folder.write("proc/cgroup", "4:memory:/docker/1/step\n3:cpuset:/\n2:cpu,cpuacct:/slice/job\n0::/\n");
  folder.write("proc/mountinfo", mount("/docker/1", folder / "memory", "cgroup", "rw,memory") +
                                     mount("/docker/2", folder / "other", "cgroup", "rw,memory") +
                                     mount("/", folder / "cpu", "cgroup", "rw,cpu,cpuacct"));
  folder.write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  folder.write("memory/step/memory.limit_in_bytes", "7000\n");
  folder.write("other/memory.limit_in_bytes", "1\n");
  for (const auto& [group, quota] : {std::pair{"cpu", "-1"}, {"cpu/slice", "100000"}, {"cpu/slice/job", "-1"}}) {
    folder.write(cat(group, "/cpu.cfs_quota_us"), quota);
    folder.write(cat(group, "/cpu.cfs_period_us"), "50000");
  }
  CHECK(cgroupLimits(folder / "proc").cores == 2);
  CHECK(cgroupLimits(folder / "proc").bytes == 7000);
}

}  // namespace onnxfold::test
