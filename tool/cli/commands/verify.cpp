#include "tool/driver/verify/verify.h"

#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/cli/descriptors.h"
#include "tool/cli/report_files.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Verify : public Command {
 public:
  FlagGroups flags() override {
    FlagGroup comparison{"Comparison", toleranceFlags(options_)};
    comparison.flags.push_back(switchFlag("--strict-names",
                                          "inner tensors of one name must be equal, even if the outputs are",
                                          options_.namesKeepContents));
    comparison.flags.push_back(strictInterfaceFlag(options_));
    comparison.flags.push_back(generateFlag(options_));
    comparison.flags.push_back(switchFlag(
        "--metrics", "also give cosine, SQNR and agreement, and the layers that lose accuracy", options_.metrics));
    comparison.flags.push_back(minCosineFlag([this](double cosine) { options_.minCosine = cosine; },
                                             "pass if each output has this cosine, in place of the tolerances"));
    return {{"Files",
             {modelFlag("A", "", "the model that is taken to be right", first_, Flag::kRequired),
              modelFlag("B", "", "the model to compare with it, from any tool", second_, Flag::kRequired),
              reports_.reportFlag()}},
            comparison,
            inputFlagsWithDim(options_.inputs),
            runtimeFlags(options_.runtime)};
  }

  bool opensOpenCl() const override { return options_.runtime.backend == BackendKind::OpenCl; }

  ExitStatus run(Console& console) override {
    reports_.prepare({first_.path, second_.path});
    options_.outline = reports_.hasPage();
    // A page plots the error by layer, which a budget alone does not measure.
    options_.metrics = options_.metrics || (options_.minCosine && reports_.hasPage());
    options_.progress = console.progress();
    const VerifyResult result = verify(first_, second_, options_);
    console.warn(result.warnings);
    const report::Document document = report::describeVerify(result, first_.path.string(), second_.path.string());
    reports_.deliver(console, document, [&] { return report::toJson(result); });
    if (result.status == VerifyStatus::Passed) return kDone;
    if (result.status == VerifyStatus::Failed) return kCheckFailed;
    console.fail("cannot verify: " + result.reason, kUnsupported);
    return kUnsupported;
  }

 private:
  ModelSource first_, second_;
  VerifyOptions options_;
  ReportFiles reports_;
};

}  // namespace

CommandInfo verifyCommand() {
  return {"verify",
          "A B",
          "do two models compute the same?",
          {"onnxfold verify model.onnx small.onnx",
           "onnxfold verify model.onnx small.onnx --test-shape image:3x3x32x32 --input-range image:0..255",
           "onnxfold verify model.onnx small.onnx --rtol 1e-3 --atol logits:0.01 --report verify.xml",
           "onnxfold verify model.onnx small.onnx --metrics --min-cosine 0.99"},
          makeCommand<Verify>};
}

}  // namespace onnxfold::tool
