#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/driver/optimize/optimize_result.h"

namespace onnxfold {

struct PortSummary {
  /// `type` is "float[N,3,224,224]".
  std::string name, type;
  /// An input that has an initializer.
  bool hasDefault = false;
  /// For a tensor of known rank: the sizes that inference finds to be numbers, whatever `type` declares.
  std::optional<std::vector<std::optional<int64_t>>> shape;
};

struct OperatorSummary {
  std::string op;
  size_t count = 0;
  double flops = 0;
};

struct InspectResult {
  std::string path;
  int64_t irVersion = 0;
  std::string producer;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<std::pair<std::string, int>> opsets;
  std::vector<PortSummary> inputs, outputs;
  ModelCounts counts;
  /// The most frequent first.
  std::vector<OperatorSummary> operators;
  size_t functions = 0;
  uint64_t parameters = 0, parameterBytes = 0;
  /// Of one run, without subgraphs and the nodes whose shapes depend on data, which `uncountedNodes` counts.
  double flops = 0;
  size_t uncountedNodes = 0;
  /// The shapes that the count assumes for dynamic inputs; empty for a static model.
  std::string flopsAt;
  std::vector<std::string> dataFiles, warnings;
  /// The graph in ONNX's text syntax, if it was asked for.
  std::optional<std::string> text;
  /// The one graph, if the option `outline` asks for it.
  std::vector<GraphOutline> graphs;
};

/// A node or a weight that only one model has, or that differs.
struct Change {
  enum class Kind { Removed, Added, Changed };

  Kind kind = Kind::Changed;
  /// `what` is the operator or the weight's type.
  std::string name, what, detail;
};

struct DiffResult {
  bool isSame() const { return header.empty() && interface.empty() && nodes.empty() && weights.empty(); }

  std::string first, second;
  ModelCounts before, after;
  /// One sentence each: IR version and opsets; inputs and outputs.
  std::vector<std::string> header, interface;
  std::vector<Change> nodes, weights;
  /// From loading the models.
  std::vector<std::string> warnings;
  /// Both, if they were asked for.
  std::vector<GraphOutline> graphs;
};

struct PassSummary {
  std::string name, description, phase;
  /// The built-in ones that it serves, and those for which it runs unasked.
  std::vector<std::string> targets, defaultFor;
  bool servesAll = true, byDefault = true, isChoice = false;
};

struct OperatorKernels {
  std::string domain, op;
  int since = 0;
  /// "kernel", "function body", or empty; and what of the operator is refused.
  std::string reference, gaps;
  bool cpu = false, openCl = false;
};

struct OpenClDeviceSummary {
  std::string name, platform, version, driver;
  bool isGpu = false, isDefault = false;
  int computeUnits = 0;
  uint64_t memoryBytes = 0;
};

struct DeviceList {
  std::string cpu;
  int threads = 1;
  /// The first is in use.
  std::vector<std::string> instructionSets;
  std::vector<OpenClDeviceSummary> openCl;
  /// Why there is no OpenCL device.
  std::string openClProblem;
  std::optional<std::string> onnxRuntime;
};

}  // namespace onnxfold
