#include "tool/driver/inspect/catalog.h"

#include <algorithm>
#include <array>

#include "passes/registry.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/onnxruntime/onnxruntime_runner.h"
#include "runtime/opencl/opencl_backend.h"
#include "runtime/reference/listing.h"
#include "tool/driver/bench/machine.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {

std::vector<PassSummary> listPasses() {
  constexpr std::array kPhases = {"simplify", "layout", "convert", "fuse", "speed", "target", "quantize", "lower"};
  std::vector<PassSummary> summaries;
  for (const Pass& pass : allPasses()) {
    PassSummary summary{std::string(pass.name), std::string(pass.description),
                        kPhases.at(static_cast<size_t>(pass.phase))};
    for (const Target& target : Target::builtIn()) {
      if (pass.serves(target)) summary.targets.push_back(target.name);
      if (pass.isUsualFor(target)) summary.defaultFor.push_back(target.name);
    }
    summary.servesAll = summary.targets.size() == Target::builtIn().size();
    summary.byDefault = pass.byDefault;
    summary.isChoice = isChoice(pass);
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

std::vector<OperatorKernels> listKernels() {
  std::vector<OperatorKernels> operators;
  for (const auto& [op, way, gaps] : listOperators()) {
    constexpr std::array kWays = {"kernel", "function body", ""};
    operators.push_back({domainLabel(opDomain(op)), std::string(opType(op)), firstOpset(op),
                         kWays.at(static_cast<size_t>(way)), std::string(gaps), hasCpuKernel(op), hasOpenClKernel(op)});
  }
  std::sort(operators.begin(), operators.end(), [](const OperatorKernels& a, const OperatorKernels& b) {
    return std::tie(a.domain, a.op) < std::tie(b.domain, b.op);
  });
  return operators;
}

DeviceList listDevices() {
  DeviceList devices{cpuName(), usableCores(), cpuInstructionSets()};
  try {
    for (const OpenClDeviceInfo& each : openClDevices()) {
      devices.openCl.push_back({each.name, each.platform, each.version, each.driver, each.isGpu, each.isDefault,
                                each.computeUnits, each.memoryBytes});
    }
  } catch (const Error& error) {
    devices.openClProblem = error.what();
  }
  devices.onnxRuntime = findOnnxRuntime();
  return devices;
}

}  // namespace onnxfold
