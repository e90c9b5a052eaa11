#include "tests/cli/workspace.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "core/base/file.h"
#include "io/onnx/model_file.h"

namespace onnxfold {

Workspace::Workspace() {
  std::string pattern = std::filesystem::temp_directory_path() / "onnxfold-cli-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  base_ = pattern;
  work_ = base_ / "work";
  std::filesystem::create_directory(work_);
  LoadedModel sample = loadModel(ONNXFOLD_ROOT "/models/sample.onnxtxt");
  saveModel(sample.model, path("model.onnx"));
}

Workspace::~Workspace() {
  std::error_code ignored;
  std::filesystem::remove_all(base_, ignored);
}

Finished Workspace::run(const std::string& command) const {
  // No result may depend on the CI system that runs the tests, or on an ONNX Runtime that happens to be there.
  std::string script = cat("cd '", work_.string(), "'; unset GITHUB_ACTIONS GITHUB_STEP_SUMMARY NO_COLOR\n",
                           "export PATH='" ONNXFOLD_BIN "':$PATH ROOT='" ONNXFOLD_ROOT "' ONNXFOLD_ONNXRUNTIME=/none\n",
                           "exec </dev/null >../out 2>../err\n", command);
  std::string shell = "bash", flag = "-c";
  const std::array<char*, 4> arguments{shell.data(), flag.data(), script.data(), nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawnp(&child, "bash", nullptr, nullptr, arguments.data(), environ) == 0);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), readFile(base_ / "out"),
          readFile(base_ / "err")};
}

Finished Workspace::expect(int status, const std::string& command) const {
  Finished finished = run(command);
  INFO(command << "\n" << finished.out << finished.err);
  REQUIRE(finished.status == status);
  return finished;
}

std::string Workspace::read(const std::string& name) const { return readFile(path(name)); }

void Workspace::write(const std::string& name, std::string_view contents) const {
  std::filesystem::create_directories(path(name).parent_path());
  std::ofstream(path(name), std::ios::binary) << contents;
}

void Workspace::writeGraph(const std::string& name, std::string_view graph) const {
  write(name, cat(R"(<ir_version: 8, opset_import: ["" : 18, "custom" : 1]> g )", graph));
}

std::vector<std::string> Workspace::files() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(work_)) names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace onnxfold
