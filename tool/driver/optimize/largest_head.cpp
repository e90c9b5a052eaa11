#include "tool/driver/optimize/largest_head.h"

#include <algorithm>

#include "passes/lower/lower.h"
#include "passes/rewrite.h"
#include "passes/surgery/cut.h"
#include "passes/surgery/split.h"
#include "passes/surgery/values.h"

namespace onnxfold {
namespace {

/// Rewrites hide which original node is to blame, so each trial may show more of them.
constexpr int kMaxTrials = 16;

const Node* outermost(const Node* node) {
  while (node->graph()->owner() != nullptr) node = node->graph()->owner();
  return node;
}

class HeadSearch {
 public:
  HeadSearch(const Model& source, Model whole, const Schemas* schemas)
      : whole_(std::move(whole)), variables_(findVariables(whole_, schemas)) {
    for (const Value* value : valuesOf(*source.graph)) sourceNames_.insert(value->name());
    for (const Value* value : valuesOf(*whole_.graph)) {
      if (value->producer() != nullptr && !value->name().empty()) producers_[value->name()] = value->producer();
    }
  }

  /// Leaves to the tail the first original nodes whose results come of this rewritten one. False if it had them all.
  bool exclude(const Node& misfit) {
    const size_t before = excluded_.size();
    std::unordered_set<const Node*> seen;
    for (std::vector<const Node*> pending = {&misfit}; !pending.empty();) {
      const Node* node = outermost(pending.back());
      pending.pop_back();
      if (!seen.insert(node).second) continue;
      for (size_t i = 0; i < node->outputCount(); ++i) {
        if (const auto original = producers_.find(node->output(i).name()); original != producers_.end()) {
          excluded_.insert(original->second);
          continue;
        }
        for (const Use& use : node->output(i).uses()) {
          if (use.node != nullptr) pending.push_back(use.node);
        }
      }
    }
    return excluded_.size() > before;
  }

  /// What the excluded nodes, and those after them, read of the others.
  Strings cut() {
    const std::vector<Node*> nodes = whole_.graph->nodes();
    for (const Node* node : nodes) {
      const auto isExcluded = [&](const Value* input) { return excluded_.contains(input->producer()); };
      if (std::ranges::any_of(node->allInputs(), isExcluded)) excluded_.insert(node);
    }
    std::unordered_set<const Value*> needed(whole_.graph->outputs().begin(), whole_.graph->outputs().end());
    Strings names;
    bool computes = false;
    for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
      const Node& node = **at;
      Operands read;
      for (size_t i = node.outputCount(); i-- > 0;) {
        if (needed.contains(&node.output(i))) read.push_back(&node.output(i));
      }
      if (read.empty()) continue;
      std::erase_if(read, [&](const Value* value) { return !variables_.contains(value); });
      if (excluded_.contains(&node) ||
          !std::ranges::all_of(read, [&](const Value* value) { return mayEndAt(*value); })) {
        for (const Value* input : node.allInputs()) needed.insert(input);
        continue;
      }
      for (const Value* value : read) {
        names.push_back(value->name());
        computes = computes || !value->facts().elements;
      }
    }
    std::ranges::reverse(names);
    // Sizes alone make no head.
    return computes ? names : Strings();
  }

 private:
  bool mayEndAt(const Value& value) const {
    const std::string& name = value.name();
    const bool fitsInList = name.find(',') == std::string::npos && !name.starts_with(' ') && !name.ends_with(' ');
    if (!sourceNames_.contains(name) || !fitsInList || printable(name) != name) return false;
    try {
      return value.isGraphOutput() || interfaceFacts(value).type != ElementType::Undefined;
    } catch (const Error&) {
      return false;
    }
  }

  Model whole_;
  std::unordered_set<const Value*> variables_;
  std::set<std::string> sourceNames_;
  std::map<std::string, const Node*> producers_;
  std::unordered_set<const Node*> excluded_;
};

}  // namespace

Strings findLargestHead(const Model& source, SurgeryOptions surgery, RewriteOptions options) try {
  surgery.renames.clear();
  options.progress = nullptr;
  Model trial = source.clone();
  applySurgery(trial, surgery, options.schemas);
  HeadSearch search(source, trial.clone(), options.schemas);
  for (int round = 0; round < kMaxTrials; ++round) {
    const std::set<std::string> names = namesIn(trial);
    std::erase_if(options.keep, [&](const std::string& name) { return !names.contains(name); });
    const Journal journal = rewrite(trial, options);
    const std::vector<Limits::Violation> misfits = lower::findMisfits(trial, options.target.accepts, journal);
    if (misfits.empty()) return round > 0 ? surgery.outputs : Strings();
    bool hasGained = false;
    for (const Limits::Violation& misfit : misfits)
      hasGained = (misfit.node != nullptr && search.exclude(*misfit.node)) || hasGained;
    surgery.outputs = search.cut();
    if (!hasGained || surgery.outputs.empty()) break;
    trial = source.clone();
    applySurgery(trial, surgery, options.schemas);
  }
  return {};
} catch (const Error&) {
  // The other flags do not go with this cut.
  return {};
}

}  // namespace onnxfold
