#include "tool/driver/inspect/inspect.h"

#include "core/base/text.h"
#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/cli/descriptors.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/escape.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Inspect : public Command {
 public:
  FlagGroups flags() override {
    return {{"Arguments",
             {modelFlag("MODEL", "", "the model to describe", model_, Flag::kRequired),
              switchFlag("--text", "print the graph in ONNX's text syntax, without large weights", options_.text),
              shapeFlag("--test-shape", "dimensions at which to count FLOPs (default: those that run would use)",
                        options_.shapes)}}};
  }

  ExitStatus run(Console& console) override {
    if (const Progress progress = console.progress()) progress("inspecting", 0, 0);
    const InspectResult result = inspect(model_, options_);
    console.warn(result.warnings);
    if (!result.text || console.isJson()) {
      console.show(report::describeInspect(result), [&] { return report::toJson(result); });
      return kDone;
    }
    std::string text;
    for (const std::string& line : split(*result.text, '\n')) text += report::escapeTerminal(line) + "\n";
    console.print(text.substr(0, text.find_last_not_of('\n') + 2));
    return kDone;
  }

 private:
  ModelSource model_;
  InspectOptions options_;
};

}  // namespace

CommandInfo inspectCommand() {
  return {"inspect",
          "MODEL",
          "inputs, outputs, operators, parameters, FLOPs",
          {"onnxfold inspect model.onnx", "onnxfold inspect model.onnx --text"},
          makeCommand<Inspect>};
}

}  // namespace onnxfold::tool
