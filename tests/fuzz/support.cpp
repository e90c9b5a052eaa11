#include "tests/fuzz/support.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "core/base/error.h"
#include "io/onnx/model_file.h"

namespace onnxfold::fuzz {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  Scratch() {
    fs::create_directories(folder);
    std::ofstream(folder / "weights.bin") << std::string(8192, '\1');
  }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  fs::path folder = fs::temp_directory_path() / cat("onnxfold-fuzz-", getpid());
};

/// Sizes that only a run reveals are then refused early.
[[maybe_unused]] const int kMemoryIsLimited = setenv("ONNXFOLD_MEMORY_MIB", "64", 1);

}  // namespace

bool accepts(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    expect(!error.cause().starts_with("internal error"), error.what());
    return false;
  }
}

void expect(bool condition, std::string_view what) {
  if (condition) return;
  std::fprintf(stderr, "finding: %s\n", printable(what).c_str());
  std::abort();
}

fs::path scratchFile(const char* name, std::string_view contents) {
  static const Scratch scratch;
  // A file that is cut to nothing and written again would be flushed to the disk.
  fs::remove(scratch.folder / name);
  std::ofstream(scratch.folder / name, std::ios::binary) << contents;
  return scratch.folder / name;
}

Model modelFrom(std::string_view bytes) {
  return bytes.starts_with('<') ? parseModel(bytes) : loadModel(ModelSource{"model", bytes}).model;
}

bool isSmall(const Model& model) {
  constexpr double kMaxElements = 50'000;
  const auto isSmallValue = [&](const Value* value) {
    double elements = 1;
    for (const Dim& dim : value->shape().value_or(Dims())) elements *= std::max<double>(1, dim.constant().value_or(4));
    return elements <= kMaxElements;
  };
  for (const Graph* graph : allGraphs(*model.graph)) {
    if (!std::all_of(graph->inputs().begin(), graph->inputs().end(), isSmallValue)) return false;
    for (const Node* node : graph->nodes()) {
      if (node->outputCount() > 0 && !isSmallValue(&node->output())) return false;
    }
  }
  return true;
}

}  // namespace onnxfold::fuzz
