#include "tool/driver/inspect/diff.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "tool/driver/optimize/optimize.h"
#include "tool/driver/outline/node_pairs.h"
#include "tool/driver/outline/outline.h"
#include "tool/driver/run/model_contents.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/run/scan_elements.h"
#include "tool/driver/verify/interface.h"

namespace onnxfold {
namespace {

using Kind = Change::Kind;

template <class Item, class Label, class Difference>
std::vector<Change> changesOf(const Pairs<Item>& pairs, const Label& label, const Difference& difference) {
  std::vector<Change> changes;
  for (const auto& [before, after] : pairs) {
    Change change = label(before ? *before : *after);
    change.kind = !after ? Kind::Removed : !before ? Kind::Added : Kind::Changed;
    if (before && after) change.detail = difference(*before, *after);
    if (change.kind != Kind::Changed || !change.detail.empty()) changes.push_back(std::move(change));
  }
  return changes;
}

/// Weights are compared on their own.
bool haveOneName(const Value& a, const Value& b) { return a.name() == b.name(); }

std::vector<Change> diffNodes(const Model& first, const Model& second) {
  return changesOf(
      pairNodes(first, second), [](const Node* node) { return Change{{}, node->label(), std::string(node->type())}; },
      [](const Node* before, const Node* after) { return join(nodeDifferences(*before, *after, haveOneName), "; "); });
}

double largestDifference(const Tensor& a, const Tensor& b) {
  const Tensor other = b.materialized();
  std::vector<double> theirs;
  double largest = 0;
  scanElements(a, [&](int64_t first, std::span<const double> ours) {
    theirs.resize(ours.size());
    loadElements(other.type(), other.bytes().data(), first, std::span(theirs));
    for (size_t i = 0; i < ours.size(); ++i) {
      largest =
          std::isnan(ours[i]) != std::isnan(theirs[i]) ? INFINITY : std::fmax(largest, std::abs(ours[i] - theirs[i]));
    }
  });
  return largest;
}

std::string weightDifference(const Weight& a, const Weight& b) {
  std::vector<std::string> parts;
  if (a.value->name() != b.value->name()) parts.push_back("renamed to " + quote(b.value->name()));
  if (a.tensor.type() != b.tensor.type() || a.tensor.shape() != b.tensor.shape()) {
    parts.push_back("now " + describe(b.tensor));
  } else if (!(a.tensor == b.tensor)) {
    parts.push_back(isRealType(a.tensor.type())
                        ? cat("values differ by up to ",
                              static_cast<double>(static_cast<float>(largestDifference(a.tensor, b.tensor))))
                        : "values differ");
  }
  return join(parts, "; ");
}

std::vector<Change> diffWeights(const Model& first, const Model& second) {
  const Pairs<Weight> pairs =
      pairByKeys<Weight>(everyWeight(first), everyWeight(second),
                         {[](const Weight& weight) { return weight.value->name(); },
                          [](const Weight& weight) { return cat(weight.tensor.sampleHash()); }});
  const auto label = [](const Weight& weight) { return Change{{}, weight.value->name(), describe(weight.tensor)}; };
  return changesOf(pairs, label, weightDifference);
}

std::vector<std::string> diffVersions(const Model& first, const Model& second) {
  std::vector<std::string> changes;
  if (first.irVersion != second.irVersion)
    changes.push_back(cat("IR version: ", first.irVersion, " -> ", second.irVersion));
  std::map<std::string, std::pair<int, int>> opsets;
  for (const OpsetImport& opset : first.opsets) opsets[domainLabel(opset.domain)].first = opset.version;
  for (const OpsetImport& opset : second.opsets) opsets[domainLabel(opset.domain)].second = opset.version;
  const auto text = [](int version) { return version > 0 ? cat(version) : "none"; };
  for (const auto& [domain, versions] : opsets) {
    if (versions.first == versions.second) continue;
    changes.push_back(cat("opset of ", domain, ": ", text(versions.first), " -> ", text(versions.second)));
  }
  return changes;
}

}  // namespace

DiffResult diffModels(const ModelSource& earlier, const ModelSource& later, bool outline) {
  const LoadedModel first = loadModel(earlier), second = loadModel(later);
  return {first.path.string(),
          second.path.string(),
          countModel(first.model, first.bytes),
          countModel(second.model, second.bytes),
          diffVersions(first.model, second.model),
          interfaceChanges(first.model, second.model),
          diffNodes(first.model, second.model),
          diffWeights(first.model, second.model),
          warningsOf({&first, &second}),
          outline ? outlinesOf(first.model, second.model) : std::vector<GraphOutline>()};
}

}  // namespace onnxfold
