#include <algorithm>

#include "core/infer/infer.h"
#include "io/onnx/onnx_library.h"
#include "passes/rewrite.h"
#include "runtime/session/session.h"
#include "tool/driver/check/checks.h"
#include "tool/driver/check/remedies.h"
#include "tool/driver/optimize/optimize.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {
namespace {

/// Faults of one kind, which would flood a report if each had a line: the first node, and how many more.
class Tally {
 public:
  void add(const std::string& node, const std::string& message) {
    const auto [place, isNew] = places_.emplace(message, entries_.size());
    if (isNew) entries_.push_back({node, message});
    ++entries_[place->second].count;
  }

  bool isEmpty() const { return entries_.empty(); }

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

Limits Gates::accepted() const { return target.accepts.overriddenBy(limits); }

void checkLimit(Limits::Kind kind, CheckSubject& subject, CheckOutcome& outcome) {
  const Limits limits = subject.options.gates.accepted();
  const Model& model = subject.loaded.model;
  const bool needsFacts =
      kind == Limits::Kind::Types || kind == Limits::Kind::Rank || kind == Limits::Kind::StaticShapes;
  if (needsFacts && std::ranges::count(subject.options.skip, "shapes") > 0) {
    try {
      inferFacts(subject.loaded.model, &onnxSchemas());
    } catch (const Error&) {
      outcome.detail = "only as far as the shapes can be inferred";
    }
  }
  if (kind == Limits::Kind::Opset) outcome.detail = cat("opset ", model.opset());
  Tally tally;
  for (const Limits::Violation& found : limits.violations(model)) {
    if (found.kind == kind) tally.add(found.node != nullptr ? found.node->describe() : "", found.message);
  }
  if (!tally.isEmpty()) tally.report(outcome, optimizeRemedy(subject, "change the model or the gates"));
}

void checkSize(CheckSubject& subject, CheckOutcome& outcome) {
  const uint64_t bytes = subject.loaded.bytes, limit = *subject.options.gates.maxBytes;
  outcome.detail = formatBytes(bytes);
  if (bytes <= limit) return;
  outcome.problems.push_back(
      {"", cat(formatBytes(bytes), " is ", formatBytes(bytes - limit), " over the limit of ", formatBytes(limit)),
       optimizeRemedy(subject, "make the model smaller, or raise --max-size")});
}

void checkNodeCount(CheckSubject& subject, CheckOutcome& outcome) {
  const uint64_t nodes = countModel(subject.loaded.model, 0).nodes, limit = *subject.options.gates.maxNodes;
  outcome.detail = cat(nodes, " of at most ", limit);
  if (nodes > limit) {
    outcome.problems.push_back({"", cat("the node count of ", nodes, " is over the limit of ", limit),
                                optimizeRemedy(subject, "make the model smaller, or raise --max-nodes")});
  }
}

void checkOptimized(CheckSubject& subject, CheckOutcome& outcome) {
  RewriteOptions options;
  options.target = subject.options.gates.target;
  // What only a refused node would gain is not left to optimize. The opset has a gate of its own.
  Limits flags = subject.options.gates.limits;
  flags.minOpset = flags.maxOpset = std::nullopt;
  options.target.accepts = options.target.accepts.overriddenBy(flags);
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
  if (!tally.isEmpty()) tally.report(outcome, optimizeRemedy(subject, "meet the other gates first"));
}

}  // namespace onnxfold
