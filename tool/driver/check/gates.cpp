#include <algorithm>

#include "io/onnx/onnx_library.h"
#include "passes/engine/rewrite.h"
#include "runtime/session/session.h"
#include "tool/driver/check/checks.h"
#include "tool/driver/optimize/optimize.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {
namespace {

bool contains(const std::vector<std::string>& list, std::string_view item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

bool lists(const std::vector<std::string>& operators, const Node& node) {
  return contains(operators, node.type()) || contains(operators, cat(domainLabel(node.domain()), "::", node.type()));
}

/// Faults of one kind, which would flood a report if each had a line: the first node, and how many more.
class Tally {
 public:
  void add(const std::string& node, const std::string& message) {
    const auto [place, isNew] = places_.emplace(message, entries_.size());
    if (isNew) entries_.push_back({node, message});
    ++entries_[place->second].count;
  }

  void report(CheckOutcome& outcome, const std::string& remedy) const {
    for (const Entry& entry : entries_) {
      outcome.problems.push_back(
          {entry.count > 1 ? cat(entry.node, " and ", entry.count - 1, " more") : entry.node, entry.message, remedy});
    }
  }

 private:
  struct Entry {
    std::string node, message;
    size_t count = 0;
  };
  std::vector<Entry> entries_;
  std::map<std::string, size_t> places_;
};

/// A call of a local function is judged by the nodes of its body.
std::vector<const Node*> executedNodes(const Model& model) {
  std::vector<const Node*> nodes = everyNode(model);
  std::erase_if(nodes, [&](const Node* node) { return model.findFunction(*node) != nullptr; });
  return nodes;
}

void requireStatic(const char* role, const Value& value, CheckOutcome& outcome) {
  if (value.facts().staticShape() || (value.declaration && value.declaration->facts.staticShape())) return;
  outcome.problems.push_back({"",
                              cat("the ", role, ' ', quote(value.name()), " is ",
                                  describe(value.declaration ? value.declaration->facts : value.facts())),
                              "pin the inputs with 'onnxfold optimize --input-shape NAME:SHAPE'"});
}

}  // namespace

void checkOperators(CheckSubject& subject, CheckOutcome& outcome) {
  if (subject.verify.runtime.backend == BackendKind::OnnxRuntime) {
    outcome.status = CheckStatus::Skipped;
    outcome.detail = "ONNX Runtime tells in the trial run";
    return;
  }
  const Model& model = subject.loaded.model;
  Tally tally;
  for (const Node* node : model.graph->nodes()) {
    const std::string reason = whyUnsupported(*node, model, &onnxSchemas());
    if (!reason.empty()) tally.add(node->describe(), reason);
  }
  tally.report(outcome, "export with standard operators; if your runtime has this one, use --skip operators,run");
  if (!outcome.problems.empty()) outcome.status = CheckStatus::Unsupported;
}

void checkOperatorList(CheckSubject& subject, CheckOutcome& outcome) {
  const Gates& gates = subject.options.gates;
  Tally tally;
  for (const Node* node : executedNodes(subject.loaded.model)) {
    const bool allowed = gates.allowedOps.empty() || node->is(Op::Constant) || lists(gates.allowedOps, *node);
    if (!allowed || lists(gates.deniedOps, *node)) tally.add(node->describe(), cat(node->type(), " is not allowed"));
  }
  tally.report(outcome, "'onnxfold optimize --target conservative' may remove it; else change the model or the list");
}

void checkDomains(CheckSubject& subject, CheckOutcome& outcome) {
  Tally tally;
  for (const Node* node : executedNodes(subject.loaded.model)) {
    const std::string domain = domainLabel(node->domain());
    if (contains(subject.options.gates.allowedDomains, domain)) continue;
    tally.add(node->describe(), cat("the domain ", quote(domain), " is not allowed"));
  }
  tally.report(outcome, "export without that domain's operators, or add it to --allow-domains");
}

void checkOpset(CheckSubject& subject, CheckOutcome& outcome) {
  const Gates& gates = subject.options.gates;
  const int opset = subject.loaded.model.opset();
  outcome.detail = cat("opset ", opset);
  const int wanted = std::clamp(opset, gates.minOpset.value_or(0), gates.maxOpset.value_or(INT32_MAX));
  if (wanted == opset) return;
  outcome.problems.push_back(
      {"", cat("opset ", opset, " is ", opset < wanted ? "below " : "above ", wanted),
       cat("export with opset ", wanted, ", or convert with 'onnxfold optimize --opset ", wanted, "'")});
}

void checkSize(CheckSubject& subject, CheckOutcome& outcome) {
  const uint64_t bytes = subject.loaded.bytes, limit = *subject.options.gates.maxBytes;
  outcome.detail = formatBytes(bytes);
  if (bytes <= limit) return;
  outcome.problems.push_back(
      {"", cat(formatBytes(bytes), " is ", formatBytes(bytes - limit), " over the limit of ", formatBytes(limit)),
       "'onnxfold optimize' drops unused and repeated weights, and --float16 halves the others"});
}

void checkNodeCount(CheckSubject& subject, CheckOutcome& outcome) {
  const uint64_t nodes = countModel(subject.loaded.model, 0).nodes, limit = *subject.options.gates.maxNodes;
  outcome.detail = cat(nodes, " of at most ", limit);
  if (nodes > limit) {
    outcome.problems.push_back(
        {"", cat("the node count of ", nodes, " is over the limit of ", limit), "run 'onnxfold optimize'"});
  }
}

void checkStaticShapes(CheckSubject& subject, CheckOutcome& outcome) {
  const Graph& graph = *subject.loaded.model.graph;
  for (const Value* input : graph.inputs()) requireStatic("input", *input, outcome);
  for (const Value* output : graph.outputs()) requireStatic("output", *output, outcome);
}

void checkOptimized(CheckSubject& subject, CheckOutcome& outcome) {
  RewriteOptions options;
  options.target = subject.options.gates.target;
  options.explain = true;
  options.schemas = &onnxSchemas();
  Model copy = subject.loaded.model.clone();
  Tally tally;
  for (const RewriteRecord& record : rewrite(copy, options).rewrites) {
    std::string node = "the graph";
    if (!record.removed.empty()) {
      const NodeRecord& first = record.removed.front();
      node = cat(first.op, ' ', quote(first.name.empty() && !first.outputs.empty() ? first.outputs[0] : first.name));
    }
    tally.add(node, cat("the pass ", record.pass, " would rewrite it"));
  }
  tally.report(outcome, "run 'onnxfold optimize', and commit the result");
}

}  // namespace onnxfold
