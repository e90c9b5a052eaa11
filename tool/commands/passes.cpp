#include "flow/inspect/catalog.h"
#include "flow/report/describe.h"
#include "flow/report/json.h"
#include "tool/command.h"

namespace onnxfold::tool {
namespace {

class Passes : public Command {
 public:
  FlagGroups flags() override { return {}; }

  ExitStatus run(Console& console) override {
    const std::vector<PassSummary> passes = listPasses();
    console.show(report::describePasses(passes), [&] { return report::toJson(passes); });
    return kDone;
  }
};

}  // namespace

CommandInfo passesCommand() {
  return {"passes",
          "",
          "every pass: name, what it does, which targets it serves",
          {"onnxfold passes", "onnxfold passes --json"},
          makeCommand<Passes>};
}

}  // namespace onnxfold::tool
