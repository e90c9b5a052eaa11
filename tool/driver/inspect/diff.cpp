#include "tool/driver/inspect/diff.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "tool/driver/optimize/optimize.h"
#include "tool/driver/run/model_contents.h"
#include "tool/driver/run/open_model.h"
#include "tool/driver/run/scan_elements.h"
#include "tool/driver/verify/interface.h"

namespace onnxfold {
namespace {

using Kind = Change::Kind;

/// Pairs the items of two lists in several rounds, each by another key.
template <class Item>
class Pairing {
 public:
  Pairing(std::vector<Item> first, std::vector<Item> second)
      : first_(std::move(first)), second_(std::move(second)), partners_(first_.size()), taken_(second_.size()) {}

  /// An empty key pairs with nothing. Items of one key pair in order.
  void pairBy(const std::function<std::string(const Item&)>& keyOf) {
    std::map<std::string, std::vector<size_t>> free;
    for (size_t i = second_.size(); i-- > 0;) {
      if (!taken_[i]) free[keyOf(second_[i])].push_back(i);
    }
    free.erase("");
    for (size_t i = 0; i < first_.size(); ++i) {
      const auto found = partners_[i] ? free.end() : free.find(keyOf(first_[i]));
      if (found == free.end() || found->second.empty()) continue;
      partners_[i] = &second_[found->second.back()];
      taken_[found->second.back()] = true;
      found->second.pop_back();
    }
  }

  std::vector<Change> changes(Change (*label)(const Item&), std::string (*difference)(const Item&, const Item&)) const {
    std::vector<Change> result;
    const auto add = [&](const Item& item, Kind kind, std::string detail) {
      Change& change = result.emplace_back(label(item));
      change.kind = kind;
      change.detail = std::move(detail);
    };
    for (size_t i = 0; i < first_.size(); ++i) {
      if (!partners_[i]) {
        add(first_[i], Kind::Removed, "");
      } else if (std::string detail = difference(first_[i], *partners_[i]); !detail.empty()) {
        add(first_[i], Kind::Changed, std::move(detail));
      }
    }
    for (size_t i = 0; i < second_.size(); ++i) {
      if (!taken_[i]) add(second_[i], Kind::Added, "");
    }
    return result;
  }

 private:
  std::vector<Item> first_, second_;
  std::vector<const Item*> partners_;
  std::vector<bool> taken_;
};

std::string attributeText(const Attribute* attribute) {
  if (!attribute) return "none";
  const Attribute::Content& content = attribute->content;
  if (const auto* number = std::get_if<int64_t>(&content)) return cat(*number);
  if (const auto* real = std::get_if<float>(&content)) return cat(static_cast<double>(*real));
  if (const auto* text = std::get_if<std::string>(&content)) return quote(*text);
  if (const auto* list = std::get_if<Ints>(&content); list && list->size() <= 16) return cat(*list);
  return "...";
}

/// The nodes of subgraphs are compared on their own.
bool sameAttribute(const Attribute& a, const Attribute* b) {
  if (!b || a.content.index() != b->content.index()) return false;
  if (std::holds_alternative<GraphPtr>(a.content) || std::holds_alternative<std::vector<GraphPtr>>(a.content))
    return true;
  return Attributes().set(a) == Attributes().set(*b);
}

std::string nameOf(const Value* value) { return value ? quote(value->name()) : "none"; }

std::string nodeDifference(const Node* const& a, const Node* const& b) {
  if (a->type() != b->type()) return cat("now ", b->describe());
  std::vector<std::string> parts;
  const auto add = [&](const std::string& what, const std::string& from, const std::string& to) {
    parts.push_back(cat(what, ": ", from, " -> ", to));
  };
  if (domainLabel(a->domain()) != domainLabel(b->domain()))
    add("domain", domainLabel(a->domain()), domainLabel(b->domain()));
  std::map<std::string_view, const Attribute*> unmatched;
  for (const Attribute& now : b->attributes().all()) unmatched.emplace(now.name, &now);
  for (const Attribute& old : a->attributes().all()) {
    const auto match = unmatched.extract(old.name);
    const Attribute* now = match ? match.mapped() : nullptr;
    if (!sameAttribute(old, now)) add(old.name, attributeText(&old), attributeText(now));
  }
  for (const Attribute& now : b->attributes().all()) {
    if (unmatched.contains(now.name)) add(now.name, "none", attributeText(&now));
  }
  for (size_t i = 0; i < std::max(a->inputCount(), b->inputCount()); ++i) {
    const std::string from = nameOf(a->inputIf(i)), to = nameOf(b->inputIf(i));
    if (from != to) add(cat("input ", i), from, to);
  }
  for (size_t i = 0; i < std::max(a->outputCount(), b->outputCount()); ++i) {
    const std::string from = nameOf(i < a->outputCount() ? &a->output(i) : nullptr);
    const std::string to = nameOf(i < b->outputCount() ? &b->output(i) : nullptr);
    if (from != to) add(cat("output ", i), from, to);
  }
  return join(parts, "; ");
}

std::vector<const Node*> computingNodes(const Model& model) {
  std::vector<const Node*> nodes = everyNode(model);
  std::erase_if(nodes, [](const Node* node) { return node->is(Op::Constant) && node->output().constant(); });
  return nodes;
}

std::vector<Change> diffNodes(const Model& first, const Model& second) {
  Pairing pairing(computingNodes(first), computingNodes(second));
  const auto outputName = [](const Node* node) { return node->outputCount() > 0 ? node->output().name() : ""; };
  pairing.pairBy([&](const Node* node) { return cat(node->type(), ' ', outputName(node)); });
  pairing.pairBy([](const Node* node) { return node->name; });
  // An unnamed node that has absorbed its producer or its user still has its weight.
  pairing.pairBy(
      [](const Node* node) { return node->hasInput(1) ? cat(node->type(), ' ', node->input(1).name()) : ""; });
  const auto label = [](const Node* const& node) { return Change{{}, node->label(), std::string(node->type())}; };
  return pairing.changes(label, nodeDifference);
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
  Pairing pairing(everyWeight(first), everyWeight(second));
  pairing.pairBy([](const Weight& weight) { return weight.value->name(); });
  pairing.pairBy([](const Weight& weight) { return cat(weight.tensor.sampleHash()); });
  const auto label = [](const Weight& weight) { return Change{{}, weight.value->name(), describe(weight.tensor)}; };
  return pairing.changes(label, weightDifference);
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

DiffResult diffModels(const ModelSource& earlier, const ModelSource& later) {
  const LoadedModel first = loadModel(earlier), second = loadModel(later);
  return {first.path.string(),
          second.path.string(),
          countModel(first.model, first.bytes),
          countModel(second.model, second.bytes),
          diffVersions(first.model, second.model),
          interfaceChanges(first.model, second.model),
          diffNodes(first.model, second.model),
          diffWeights(first.model, second.model),
          warningsOf({&first, &second})};
}

}  // namespace onnxfold
