#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/ir/graph.h"

/// Plain loops, written from the ONNX spec. They are the oracle for tuned kernels, and they fold constants.
namespace onnxfold {

/// What a node needs from whoever runs it.
class RunContext {
 public:
  virtual ~RunContext() = default;
  /// Runs a subgraph of the node. Its captures are in scope already.
  virtual std::vector<Datum> runBody(const Graph& body, std::span<const Datum> inputs) = 0;
  /// The seed for a random node's next draw.
  virtual uint64_t seedFor(const Node& node) = 0;
};

bool hasReferenceKernel(Op op);

/// Runs one node: one datum per input (None where it is missing), one back per output (it may be None where the
/// node leaves the output out). Kernels trust nothing about their inputs. `context` may be null, but then a node
/// that needs it throws Unsupported. Errors name the node.
std::vector<Datum> evaluateNode(const Node& node, std::span<const Datum> inputs, RunContext* context);

}  // namespace onnxfold
