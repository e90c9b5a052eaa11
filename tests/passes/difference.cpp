#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "tests/passes/text_case.h"

namespace onnxfold::test {
namespace {

size_t countOperators(const Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  return std::count_if(nodes.begin(), nodes.end(), [](const Node* node) { return !node->is(Op::Constant); });
}

/// Walks two graphs backwards from their outputs. Each method throws at the first difference.
class GraphMatcher {
 public:
  void matchGraphs(const Graph& expected, const Graph& actual) {
    require(countOperators(expected) == countOperators(actual), "expected ", countOperators(expected), " nodes, found ",
            countOperators(actual));
    require(expected.outputs().size() == actual.outputs().size(), "the number of outputs differs");
    std::vector<Value*> inputs = expected.inputs();
    std::erase_if(inputs, isWildcard);
    require(inputs.size() == actual.inputs().size(), "the number of inputs differs");
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[inputs[i]] = actual.inputs()[i];
    for (size_t i = 0; i < expected.outputs().size(); ++i) matchValues(*expected.outputs()[i], *actual.outputs()[i]);
  }

 private:
  static bool isWildcard(const Value* value) { return value->isGraphInput() && value->name() == "_"; }

  void matchValues(const Value& expected, const Value& actual) {
    const std::string mismatch = cat("expected ", expected.name(), ", found ", actual.name());
    if (isWildcard(&expected) || expected.constant() != nullptr) {
      require(actual.constant() != nullptr, mismatch, ", which is not constant");
      if (isWildcard(&expected)) return;
      const std::string difference = tensorDifference(*expected.constant(), *actual.constant());
      require(difference.empty(), mismatch, ": ", difference);
    } else if (expected.producer() == nullptr) {
      require(inputs_[&expected] == &actual, mismatch);
    } else {
      require(actual.producer() != nullptr && expected.outputIndex() == actual.outputIndex(), mismatch);
      matchNodes(*expected.producer(), *actual.producer());
    }
  }

  void matchNodes(const Node& expected, const Node& actual) {
    const std::string mismatch = cat("expected ", expected.describe(), ", found ", actual.describe());
    const auto [entry, isNew] = nodes_.try_emplace(&expected, &actual);
    require(entry->second == &actual && expected.type() == actual.type() && expected.op() == actual.op(), mismatch);
    if (!isNew) return;
    for (const Attribute& attribute : expected.attributes().all()) {
      const Attribute* other = actual.attributes().find(attribute.name);
      require(other != nullptr && attributesMatch(attribute, *other), mismatch, " with another ", attribute.name);
    }
    for (size_t i = 0; i < std::max(expected.inputCount(), actual.inputCount()); ++i) {
      require(expected.hasInput(i) == actual.hasInput(i), mismatch, ": only one has input ", i);
      if (expected.hasInput(i)) matchValues(expected.input(i), actual.input(i));
    }
  }

  bool attributesMatch(const Attribute& expected, const Attribute& actual) {
    if (expected.content.index() != actual.content.index()) return false;
    if (const auto* graph = std::get_if<GraphPtr>(&expected.content)) {
      matchGraphs(**graph, *std::get<GraphPtr>(actual.content));
      return true;
    }
    if (const auto* number = std::get_if<float>(&expected.content)) {
      const float other = std::get<float>(actual.content);
      return *number == other || std::abs(*number - other) <= 1e-5F * std::abs(*number);
    }
    return expected.content == actual.content;
  }

  std::map<const Value*, const Value*> inputs_;
  std::map<const Node*, const Node*> nodes_;
};

double defaultTolerance(ElementType type) {
  if (type == ElementType::Double) return 1e-12;
  return type == ElementType::Float ? 2e-5 : 4 * epsilon(type);
}

}  // namespace

std::string graphDifference(const Graph& expected, const Graph& actual) {
  try {
    GraphMatcher().matchGraphs(expected, actual);
  } catch (const Error& error) {
    return error.cause();
  }
  return "";
}

std::string tensorDifference(const Tensor& expected, const Tensor& actual, double tolerance) {
  if (expected.type() != actual.type() || expected.shape() != actual.shape()) {
    return cat(describe(expected), " became ", describe(actual));
  }
  if (expected == actual) return "";
  if (!isFloating(expected.type()) && tolerance < 0) return "the elements differ";
  const std::vector<double> wanted = expected.toDoubles(), found = actual.toDoubles();
  double largest = 0;
  for (const double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const double limit = largest * (tolerance < 0 ? defaultTolerance(expected.type()) : tolerance);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool equal = wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]));
    if (!equal && !(std::abs(wanted[i] - found[i]) <= limit)) {
      return cat("element ", i, " is ", found[i], ", not ", wanted[i]);
    }
  }
  return "";
}

}  // namespace onnxfold::test
