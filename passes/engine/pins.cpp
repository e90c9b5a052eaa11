#include "passes/engine/pins.h"

#include "core/base/error.h"

namespace onnxfold {

Pins::Pins(Graph& graph, const std::set<std::string>& names) : graph_(graph), trueOutputs_(graph.outputs().size()) {
  if (names.empty()) return;
  std::set<std::string> known;
  const auto consider = [&](const Value& value, bool ofKeptNode) {
    known.insert(value.name());
    if (!value.name().empty() && (ofKeptNode || names.contains(value.name()))) pin(value);
  };
  for (const Graph* each : allGraphs(graph)) {
    for (const Value* input : each->inputs()) known.insert(input->name());
    for (const Value* initializer : each->initializers()) consider(*initializer, false);
    for (const Node* node : each->nodes()) {
      known.insert(node->name);
      for (size_t i = 0; i < node->outputCount(); ++i) consider(node->output(i), names.contains(node->name));
    }
  }
  for (const std::string& name : names) {
    if (known.contains(name)) continue;
    badInput("cannot keep ", quote(name), ": no node or tensor has that name",
             didYouMean(name, {known.begin(), known.end()}));
  }
}

Pins::~Pins() {
  if (!listed_.empty()) graph_.setOutputs({graph_.outputs().begin(), graph_.outputs().begin() + trueOutputs_});
}

void Pins::pin(const Value& value) {
  if (!values_.insert(&value).second) return;
  // It would go with the If or Loop that it is in.
  const Node* owner = value.graph()->owner();
  for (size_t i = 0; owner != nullptr && i < owner->outputCount(); ++i) pin(owner->output(i));
  if (value.graph() == &graph_ && !value.isGraphOutput() && listed_.insert(&value).second) graph_.addOutput(value);
}

void Pins::handOver(const Value& old, const Value& now) {
  if (values_.erase(&old) > 0) values_.insert(&now);
  if (listed_.erase(&old) > 0) listed_.insert(&now);
}

const Value* Pins::brokenBy(const Change& change) const {
  if (values_.empty()) return nullptr;
  for (const Change::Rewire& rewire : change.rewires) {
    if (holds(*rewire.old)) return rewire.old;
  }
  for (const Value* orphan : change.orphans(listed_)) {
    if (holds(*orphan)) return orphan;
  }
  return nullptr;
}

bool isNamedIn(const std::set<std::string>& keep, const Node& node) {
  for (size_t i = 0; i < node.outputCount(); ++i) {
    if (keep.contains(node.output(i).name())) return true;
  }
  return keep.contains(node.name);
}

bool isNamedIn(const std::set<std::string>& keep, const Value& value) {
  return keep.contains(value.name()) || (value.producer() != nullptr && keep.contains(value.producer()->name));
}

}  // namespace onnxfold
