#include "tool/driver/optimize/misfits.h"

#include <algorithm>

#include "passes/lower/lower.h"
#include "tool/driver/run/model_contents.h"

namespace onnxfold {
namespace {

constexpr size_t kMaxShown = 20;
constexpr std::string_view kStandardPrefix = "ai.onnx::";

std::string abridged(Strings items, std::string_view separator) {
  if (items.size() > kMaxShown) {
    items[kMaxShown] = cat("and ", items.size() - kMaxShown, " more");
    items.resize(kMaxShown + 1);
  }
  return join(items, separator);
}

std::string_view adviceOn(const Limits::Violation& misfit) {
  if (misfit.node != nullptr) return "";
  if (misfit.kind == Limits::Kind::Types) return ", which --input-type can change";
  return misfit.message.starts_with("the input") ? ", which --input-shape can pin" : "";
}

std::string withoutPrefix(const std::string& name) {
  return name.substr(name.starts_with(kStandardPrefix) ? kStandardPrefix.size() : 0);
}

Strings knownOperators() {
  Strings names;
  for (size_t op = 1; op < static_cast<size_t>(Op::Count); ++op) names.emplace_back(opType(static_cast<Op>(op)));
  return names;
}

}  // namespace

std::string describeMisfits(const Model& model, const Limits& limits, const Journal& journal) {
  Strings reasons;
  std::map<std::string, Strings> nodesByReason;
  for (const Limits::Violation& misfit : lower::findMisfits(model, limits, journal)) {
    const auto [entry, isNew] = nodesByReason.try_emplace(cat(misfit.message, adviceOn(misfit)));
    if (isNew) reasons.push_back(entry->first);
    Strings& nodes = entry->second;
    if (misfit.node != nullptr && (nodes.empty() || nodes.back() != misfit.node->describe()))
      nodes.push_back(misfit.node->describe());
  }
  for (std::string& reason : reasons) {
    if (const Strings& nodes = nodesByReason[reason]; !nodes.empty()) reason = cat(abridged(nodes, ", "), ": ", reason);
  }
  return abridged(reasons, "; ");
}

bool isOperatorName(const std::string& name, const Model& model) {
  static const Strings known = knownOperators();
  const std::string type = withoutPrefix(name);
  return type.find("::") != std::string::npos || std::ranges::count(known, type) > 0 ||
         std::ranges::count(everyNode(model), type, &Node::type) > 0;
}

void requireOperatorNames(const Limits& limits, const Model& model) {
  for (const Strings* list : {&limits.ops, &limits.deniedOps}) {
    for (const std::string& name : *list) {
      if (!isOperatorName(name, model))
        badInput("there is no operator ", quote(name), didYouMean(withoutPrefix(name), knownOperators()));
    }
  }
}

}  // namespace onnxfold
