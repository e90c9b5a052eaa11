#include "models/examples.h"
#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/driver/optimize/optimize.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Example : public Command {
 public:
  FlagGroups flags() override {
    std::vector<std::string> names;
    for (const models::Example& example : models::examples()) names.emplace_back(example.name);
    Flag name =
        choiceFlag("NAME", names, join(names, ", "), [this](size_t index) { example_ = &models::examples()[index]; });
    name.traits = Flag::kRequired;
    return {{"Arguments",
             {name, pathFlag("-o,--output", "OUT", "the model to write", output_, Flag::kRequired),
              integerFlag("--seed", "seeds the weights (default 0)", seed_, 0, INT64_MAX)}}};
  }

  ExitStatus run(Console& console) override {
    Model model = example_->build(seed_);
    std::vector<std::string> files;
    uint64_t bytes = 0;
    for (const std::filesystem::path& file : saveModel(model, output_)) {
      files.push_back(file.string());
      bytes += std::filesystem::file_size(file);
    }
    const ModelCounts counts = countModel(model, bytes);
    const report::Document document{"", cat("Wrote ", output_, ": ", example_->description, "; ", counts.nodes,
                                            " nodes, ", formatBytes(bytes), ".")};
    console.show(document, [&] { return report::writtenJson(counts, files); });
    return kDone;
  }

 private:
  const models::Example* example_ = nullptr;
  std::string output_;
  uint64_t seed_ = 0;
};

}  // namespace

CommandInfo exampleCommand() {
  return {"example",
          "NAME -o OUT",
          "write a built-in architecture with seeded weights",
          {"onnxfold example mobilenet-v2 -o mobilenet.onnx"},
          makeCommand<Example>};
}

}  // namespace onnxfold::tool
