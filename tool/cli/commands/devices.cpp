#include "tool/cli/command.h"
#include "tool/driver/inspect/catalog.h"
#include "tool/driver/report/describe.h"
#include "tool/driver/report/json.h"

namespace onnxfold::tool {
namespace {

class Devices : public Command {
 public:
  FlagGroups flags() override { return {}; }

  bool opensOpenCl() const override { return true; }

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
