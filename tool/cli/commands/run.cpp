#include "tool/driver/run/run.h"

#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/cli/descriptors.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Run : public Command {
 public:
  FlagGroups flags() override {
    return {{"Files",
             {modelFlag("MODEL", "", "the model to run", model_, Flag::kRequired),
              pathFlag("--output-dir", "DIR",
                       "write output_0.npy, output_1.npy, ... here; with several samples, under sample_N",
                       options_.outputFolder),
              enumFlag("--output-format", {"npy", "pb"},
                       "pb also holds sequences, maps, optionals and types that NumPy lacks", options_.format)}},
            inputFlagsWithDim(options_.inputs),
            runtimeFlags(options_.runtime)};
  }

  bool opensOpenCl() const override { return options_.runtime.backend == BackendKind::OpenCl; }

  ExitStatus run(Console& console) override {
    if (const Progress progress = console.progress()) progress("running", 0, 0);
    const RunResult result = runModel(model_, options_);
    console.warn(result.warnings);
    console.show(report::describeRun(result), [&] { return report::toJson(result); });
    return kDone;
  }

 private:
  ModelSource model_;
  RunOptions options_;
};

}  // namespace

CommandInfo runCommand() {
  return {"run",
          "MODEL",
          "execute a model",
          {"onnxfold run model.onnx", "onnxfold run model.onnx --input image=image.npy --output-dir results"},
          makeCommand<Run>};
}

}  // namespace onnxfold::tool
