// The reference kernels against values worked out from the spec.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <map>

#include "core/base/error.h"
#include "core/base/random.h"
#include "runtime/reference/listing.h"
#include "runtime/reference/reference.h"
#include "tests/runtime/distort.h"
#include "tests/runtime/operator_case.h"

namespace onnxfold {
namespace {

const std::vector<OperatorCase>& allCases() {
  static const std::vector<OperatorCase> cases = readOperatorCases();
  return cases;
}

/// Calls evaluateNode and nothing else, so that no check of the runner stands before the kernels.
class Evaluator : public RunContext {
 public:
  std::vector<Datum> runBody(const Graph& body, std::span<const Datum> inputs) override {
    if (++bodies_ > 100) unsupported("the test runs too many bodies");
    for (size_t i = 0; i < inputs.size(); ++i) values[body.inputs()[i]] = inputs[i];
    for (const Value* constant : body.initializers()) values.emplace(constant, *constant->initializer());
    for (const Node* node : body.nodes()) {
      const std::vector<Datum> outputs = evaluateNode(*node, read(node->inputs()), this);
      for (size_t i = 0; i < outputs.size(); ++i) values[&node->output(i)] = named[node->output(i).name()] = outputs[i];
    }
    return read({body.outputs().begin(), body.outputs().end()});
  }
  uint64_t seedFor(const Node& /*node*/) override { return 1; }

  std::map<const Value*, Datum> values;
  std::map<std::string, Datum> named;

 private:
  std::vector<Datum> read(const Operands& operands) {
    std::vector<Datum> data;
    for (const Value* operand : operands) data.push_back(values[operand]);
    return data;
  }

  int bodies_ = 0;
};

void checkEqual(const Tensor& expected, const Tensor& actual) {
  REQUIRE(describe(actual) == describe(expected));
  if (expected.type() == ElementType::String) {
    CHECK(actual.strings() == expected.strings());
  } else if (!isFloating(expected.type())) {
    CHECK(actual.toInts() == expected.toInts());
  } else {
    for (int64_t i = 0; i < expected.size(); ++i) {
      const double want = expected.doubleAt(i), got = actual.doubleAt(i);
      CAPTURE(i, want, got);
      CHECK((std::isfinite(want) ? std::abs(got - want) <= 1e-5 * std::max(1.0, std::abs(want))
             : std::isnan(want)  ? std::isnan(got)
                                 : got == want));
    }
  }
}

/// The error's text, or nothing.
std::string run(Evaluator& evaluator, const Model& model) {
  try {
    evaluator.runBody(*model.graph, {});
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

TEST_CASE("reference kernels compute what the spec says") {
  for (const OperatorCase& test : allCases()) {
    DYNAMIC_SECTION(test.title) {
      Evaluator evaluator;
      const std::string error = run(evaluator, test.parse(test.given, test.nodes));
      CAPTURE(error);
      REQUIRE(test.error.empty() != test.expected.empty());
      REQUIRE((test.error.empty() ? error.empty() : error.find(test.error) != std::string::npos));
      const Model expected = test.parse(test.expected, "");
      for (const Value* value : expected.graph->initializers()) {
        CAPTURE(value->name());
        checkEqual(*value->initializer(), evaluator.named[value->name()].tensor);
      }
    }
  }
}

TEST_CASE("reference kernels answer distorted inputs with a result or an error that names the node") {
  Random random(1);
  for (const OperatorCase& test : allCases()) {
    const Model model = test.parse(test.given, test.nodes);
    const std::vector<Value*> constants = model.graph->initializers();
    for (int round = 0; round < 150 && !constants.empty(); ++round) {
      Evaluator evaluator;
      do {
        const Value* victim = constants[random.next() % constants.size()];
        evaluator.values[victim] = distort(*victim->initializer(), random);
      } while (random.chance(0.3));
      CAPTURE(test.title, round);
      const std::string error = run(evaluator, model);
      CHECK((error.empty() || error.find("': ") != std::string::npos));
    }
  }
}

TEST_CASE("every reference kernel has a case") {
  std::vector<bool> covered(static_cast<size_t>(Op::Count));
  for (const OperatorCase& test : allCases()) {
    const Model model = test.parse(test.given, test.nodes);
    for (const Node* node : allNodes(*model.graph)) covered[static_cast<size_t>(node->op())] = true;
  }
  for (const OperatorSupport& entry : listOperators()) {
    CAPTURE(opType(entry.op));
    CHECK(covered[static_cast<size_t>(entry.op)] == (entry.way == OperatorSupport::Way::Kernel));
  }
}

}  // namespace onnxfold
