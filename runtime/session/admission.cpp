#include "runtime/session/admission.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/base/checked.h"
#include "core/base/limits.h"
#include "core/base/memory.h"
#include "core/ir/call_graph.h"
#include "runtime/reference/reference.h"
#include "runtime/session/session.h"

namespace onnxfold {
namespace {

bool fits(const Facts& declared, const Tensor& given) {
  if (declared.type != ElementType::Undefined && declared.type != given.type()) return false;
  if (!declared.shape) return true;
  return std::equal(declared.shape->begin(), declared.shape->end(), given.shape().begin(), given.shape().end(),
                    [](const Dim& dim, int64_t size) { return !dim.isConstant() || dim.value() == size; });
}

std::string obstacleIn(const Node& node, const Model& model, const Schemas* schemas,
                       std::unordered_set<const Function*>& seen) {
  std::vector<Graph*> bodies = node.subgraphs();
  if (const Function* function = model.findFunction(node)) {
    if (seen.insert(function).second) bodies.push_back(function->body.get());
  } else if (node.is(Op::Unknown) && isStandardDomain(node.domain()) && node.opset() > kNewestOpset) {
    return cat("opset ", node.opset(), " is newer than the newest one known here, ", kNewestOpset);
  } else if (!hasReferenceKernel(node.op()) && (schemas == nullptr || schemas->functionBody(node) == nullptr)) {
    return cat("the runtime has no operator ", printable(node.domain()), node.domain().empty() ? "" : ".",
               printable(node.type()));
  }
  for (const Graph* body : bodies) {
    for (const Node* inner : body->nodes()) {
      if (std::string reason = obstacleIn(*inner, model, schemas, seen); !reason.empty()) return reason;
    }
  }
  return "";
}

}  // namespace

void requireBoundedCalls(const Model& model) {
  const int64_t nodes = model.functions.empty() ? 0 : expandedNodeCount(model);
  if (nodes * kBytesPerCalledNode <= availableMemory()) return;
  outOfMemory("its functions expand to ", nodes, " nodes, whose plans would exceed the limit of ",
              formatBytes(availableMemory()));
}

void requireBoundedTensors(const Operands& results) {
  std::unordered_set<const Node*> seen;
  for (Operands needed = results; !needed.empty();) {
    const Value* value = needed.back();
    needed.pop_back();
    const Node* producer = value != nullptr ? value->producer() : nullptr;
    if (producer == nullptr || value->constant() != nullptr || !seen.insert(producer).second) continue;
    const std::optional<Shape> shape = value->facts().staticShape();
    if (shape && storageBytes(value->type(), elementCount(*shape)) > limits::kTensorBytes) {
      unsupported(producer->describe(), ": ", describe(value->facts()), " exceeds the limit of ",
                  formatBytes(limits::kTensorBytes), " for one tensor");
    }
    for (const Value* input : producer->inputs()) needed.push_back(input);
  }
}

void requireFittingFeed(const Graph& graph, const Feed& feed) {
  size_t used = 0;
  for (const Value* input : graph.inputs()) {
    const Facts& declared = input->facts();
    const auto given = feed.find(input->name());
    const bool optional = declared.kind == ValueKind::OptionalTensor || declared.kind == ValueKind::OptionalSequence;
    if (given == feed.end()) {
      if (!optional && input->initializer() == nullptr && input->isUsed())
        badInput("input ", quote(input->name()), " has no value");
      continue;
    }
    ++used;
    const Datum& datum = given->second;
    if (declared.isTensor() && declared.type != ElementType::Undefined &&
        !(datum.isTensor() && fits(declared, datum.tensor))) {
      badInput("input ", quote(input->name()), " must be ", describe(declared), ", not ", describe(Facts::of(datum)));
    }
  }
  if (used == feed.size()) return;
  Strings names;
  for (const Value* input : graph.inputs()) names.push_back(input->name());
  for (const auto& [name, datum] : feed) {
    if (std::find(names.begin(), names.end(), name) == names.end())
      badInput("the model has no input ", quote(name), didYouMean(name, names));
  }
}

std::string whyUnsupported(const Node& node, const Model& model, const Schemas* schemas) {
  std::unordered_set<const Function*> seen;
  return obstacleIn(node, model, schemas, seen);
}

}  // namespace onnxfold
