#include "flow/inspect/catalog.h"
#include "flow/report/describe.h"
#include "flow/report/json.h"
#include "tool/command.h"

namespace onnxfold::tool {
namespace {

class Devices : public Command {
 public:
  FlagGroups flags() override { return {}; }

  ExitStatus run(Console& console) override {
    const DeviceList devices = listDevices();
    console.show(report::describeDevices(devices), [&] { return report::toJson(devices); });
    return kDone;
  }
};

}  // namespace

CommandInfo devicesCommand() {
  return {"devices",
          "",
          "CPU instruction set in use, OpenCL devices, ONNX Runtime",
          {"onnxfold devices", "onnxfold devices --json"},
          makeCommand<Devices>};
}

}  // namespace onnxfold::tool
