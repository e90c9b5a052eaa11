#include "tool/driver/inspect/inspect.h"

#include "core/base/text.h"
#include "tool/cli/command.h"
#include "tool/cli/common_flags.h"
#include "tool/cli/descriptors.h"
#include "tool/cli/report_files.h"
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
                        options_.shapes),
              reports_.reportFlag()}}};
  }

  ExitStatus run(Console& console) override {
    reports_.prepare({model_.path});
    options_.outline = reports_.hasPage();
    if (const Progress progress = console.progress()) progress("inspecting", 0, 0);
    const InspectResult result = inspect(model_, options_);
    console.warn(result.warnings);
    const report::Document document = report::describeInspect(result);
    const auto json = [&] { return report::toJson(result); };
    reports_.write(document, json);
    if (!result.text || console.isJson()) {
      console.show(document, json);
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
  ReportFiles reports_;
};

}  // namespace

CommandInfo inspectCommand() {
  return {"inspect",
          "MODEL",
          "inputs, outputs, operators, parameters, FLOPs",
          {"onnxfold inspect model.onnx", "onnxfold inspect model.onnx --text",
           "onnxfold inspect model.onnx --report model.html"},
          makeCommand<Inspect>};
}

}  // namespace onnxfold::tool
