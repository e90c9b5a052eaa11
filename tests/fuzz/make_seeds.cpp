// usage: fuzz_seeds FOLDER     from the project's root; fills FOLDER/TARGET for each target
// Models come from the tests of passes and operators, and from tests/fuzz/seeds/model, which keeps past findings.
#include <fstream>
#include <set>

#include "core/base/file.h"
#include "io/data/data_file.h"
#include "io/onnx/model_file.h"
#include "tests/passes/text_case.h"
#include "tests/runtime/operator_case.h"

namespace onnxfold {
namespace {

namespace fs = std::filesystem;

/// Larger seeds only slow a fuzzer down.
constexpr size_t kLargestSeed = 16 << 10;

std::set<fs::path> filesUnder(const fs::path& folder) {
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.insert(entry.path());
  }
  return files;
}

class Seeds {
 public:
  explicit Seeds(fs::path folder) : folder_(std::move(folder)) {}

  void add(const Strings& targets, std::string_view contents) {
    if (contents.size() > kLargestSeed) return;
    for (const std::string& target : targets) {
      if (started_.insert(target).second) {
        fs::remove_all(folder_ / target);
        fs::create_directories(folder_ / target);
      }
      std::ofstream(folder_ / target / cat(count_++), std::ios::binary) << contents;
    }
  }

  void addText(std::string_view text) { add({"load", "text", "optimize", "run", "verify"}, text); }

  void addModel(Model model) {
    addText(printModel(model));
    fs::create_directories(folder_);
    add({"load"}, readFile(StagedModel(model, folder_ / "model.onnx", {}).commit()[0]));
  }

  void addData(const Tensor& tensor) {
    const fs::path file = folder_ / "data.bin";
    writeNpy(file, tensor);
    add({"data"}, readFile(file));
    for (const ValueKind kind : {ValueKind::Tensor, ValueKind::OptionalTensor}) {
      writeProto(file, tensor, kind, "name");
      add({"data"}, readFile(file));
    }
    writeProto(file, Datum::sequence(tensor.type(), {tensor, tensor}), ValueKind::Sequence, "name");
    add({"data"}, readFile(file));
  }

 private:
  fs::path folder_;
  std::set<std::string> started_;
  size_t count_ = 0;
};

/// Its first constant becomes an input, so that kernels run and not only the folding of constants.
Model withFirstAsInput(const OperatorCase& each) {
  const std::string given = join(each.given, ", ");
  const size_t next = given.find_first_not_of(", ", given.find('}') + 1);
  return each.parse({given.substr(std::min(next, given.size()))}, each.nodes, given.substr(0, given.find('=')));
}

Model withAllOutputs(Model model) {
  for (const Node* node : model.graph->nodes()) {
    for (size_t i = 0; i < node->outputCount(); ++i) {
      if (!node->output(i).name().empty() && !node->output(i).isUsed()) model.graph->addOutput(node->output(i));
    }
  }
  return model;
}

void writeSeeds(const fs::path& folder) {
  Seeds seeds(folder);
  for (const fs::path& file : filesUnder("tests/passes")) {
    if (file.extension() != ".onnxtxt" || file.stem().extension() == ".after") continue;
    for (const test::TextCase& each : test::readCases(file)) seeds.addModel(each.original());
  }
  for (const OperatorCase& each : readOperatorCases()) {
    seeds.addModel(withAllOutputs(each.parse(each.given, each.nodes)));
    seeds.addModel(withAllOutputs(withFirstAsInput(each)));
  }
  for (const fs::path& file : filesUnder("tests/fuzz/seeds/model")) seeds.addText(readFile(file));
  for (const fs::path& file : filesUnder("tests/fuzz/seeds/flags")) seeds.add({"flags"}, readFile(file));
  for (const char* value : {"x:0:1,3,224", "[1, 3]", "1x3x8", "1.5MiB", "x=-1..2e3", "5%"}) seeds.add({"flags"}, value);
  seeds.add({"data"}, readFile("tests/io/arrays.npz"));
  seeds.addData(Tensor::filled(ElementType::Float, {2, 3}, 1));
  seeds.addData(Tensor::filled(ElementType::Bool, {4}, 1));
  seeds.addData(Tensor::ofStrings({1, 2}, {"a", "é😀"}));
}

}  // namespace
}  // namespace onnxfold

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  onnxfold::writeSeeds(argv[1]);
}
