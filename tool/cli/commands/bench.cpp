#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/cli/descriptors.h"
#include "tool/cli/report_files.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Bench : public Command {
 public:
  Bench() { options_.alsoOnnxRuntime = true; }

  FlagGroups flags() override {
    return {{"Files",
             {modelFlag("MODEL", "", "the model to time", first_, Flag::kRequired),
              modelFlag("OTHER", "", "a second one, which takes turns with it", second_), reports_.reportFlag(),
              reports_.traceFlag()}},
            {"Measurement",
             {switchFlag("--profile", "show each step's kernel, time, rate and share of the machine's peak", profile_),
              integerFlag("--generate", "with a KV cache: take the input as a prompt, and time this many greedy tokens",
                          options_.generatedTokens, 1, 100'000),
              switchFlag("--tune", "first search for the OpenCL device's best kernel settings, and cache them",
                         options_.runtime.tune),
              slowdownFlag(options_.maxSlowdown, "fail if OTHER is significantly slower than this allows")}},
            timingFlags(options_),
            inputFlagsWithDim(options_.inputs),
            runtimeFlags(options_.runtime)};
  }

  bool opensOpenCl() const override { return options_.runtime.backend == BackendKind::OpenCl; }

  ExitStatus run(Console& console) override {
    if (options_.runtime.tune && options_.runtime.backend != BackendKind::OpenCl) {
      console.warn({"--tune does nothing without --backend opencl"});
    }
    reports_.prepare({first_.path, second_.path});
    options_.profile = profile_ || reports_.wantsProfile();
    options_.outline = reports_.hasPage();
    // Only a comparison or a report can mislead about another runtime.
    if (second_.path.empty() && !reports_.any()) options_.alsoOnnxRuntime = false;
    options_.progress = console.progress();

    std::vector<ModelSource> models{first_};
    if (!second_.path.empty()) models.push_back(second_);
    const BenchResult result = bench(models, options_);
    console.warn(result.warnings);
    if (profile_ && result.measurements[0].models[0].steps.empty()) console.warn({"this runtime gave no profile"});
    reports_.deliver(console, report::describeBench(result, profile_), [&] { return report::toJson(result); }, &result);
    return result.overBudget || result.wrongModel() != nullptr ? kCheckFailed : kDone;
  }

 private:
  ModelSource first_, second_;
  BenchOptions options_;
  ReportFiles reports_;
  bool profile_ = false;
};

}  // namespace

CommandInfo benchCommand() {
  return {"bench",
          "MODEL [OTHER]",
          "latency of one model, or of two side by side",
          {"onnxfold bench model.onnx --threads 1 --profile --trace trace.json",
           "onnxfold bench model.onnx small.onnx --report latency.md"},
          makeCommand<Bench>};
}

}  // namespace onnxfold::tool
