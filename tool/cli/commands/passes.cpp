#include "tool/cli/command.h"
#include "tool/driver/inspect/catalog.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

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
