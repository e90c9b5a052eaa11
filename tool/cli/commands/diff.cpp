#include "tool/driver/inspect/diff.h"

#include "tool/cli/command.h"
#include "tool/cli/descriptors.h"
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
              switchFlag("--exit-code", "exit with status 1 if they differ", exitCode_)}}};
  }

  ExitStatus run(Console& console) override {
    if (const Progress progress = console.progress()) progress("comparing", 0, 0);
    const DiffResult result = diffModels(first_, second_);
    console.warn(result.warnings);
    console.show(report::describeDiff(result), [&] { return report::toJson(result); });
    return exitCode_ && !result.isSame() ? kCheckFailed : kDone;
  }

 private:
  ModelSource first_, second_;
  bool exitCode_ = false;
};

}  // namespace

CommandInfo diffCommand() {
  return {"diff",
          "A B",
          "what changed: interface, operators, nodes, weights",
          {"onnxfold diff model.onnx small.onnx"},
          makeCommand<Diff>};
}

}  // namespace onnxfold::tool
