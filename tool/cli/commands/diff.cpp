#include "tool/driver/inspect/diff.h"

#include "tool/cli/command.h"
#include "tool/cli/descriptors.h"
#include "tool/cli/report_files.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Diff : public Command {
 public:
  FlagGroups flags() override {
    return {{"Arguments",
             {modelFlag("A", "", "the earlier model", first_, Flag::kRequired),
              modelFlag("B", "", "the later model", second_, Flag::kRequired),
              switchFlag("--exit-code", "exit with status 1 if they differ", exitCode_), reports_.reportFlag()}}};
  }

  ExitStatus run(Console& console) override {
    reports_.prepare({first_.path, second_.path});
    if (const Progress progress = console.progress()) progress("comparing", 0, 0);
    const DiffResult result = diffModels(first_, second_, reports_.hasPage());
    console.warn(result.warnings);
    reports_.deliver(console, report::describeDiff(result), [&] { return report::toJson(result); });
    return exitCode_ && !result.isSame() ? kCheckFailed : kDone;
  }

 private:
  ModelSource first_, second_;
  bool exitCode_ = false;
  ReportFiles reports_;
};

}  // namespace

CommandInfo diffCommand() {
  return {"diff",
          "A B",
          "what changed: interface, operators, nodes, weights",
          {"onnxfold diff model.onnx small.onnx", "onnxfold diff model.onnx small.onnx --report diff.html"},
          makeCommand<Diff>};
}

}  // namespace onnxfold::tool
