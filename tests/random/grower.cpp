#include "tests/random/grower.h"

#include <algorithm>

#include "core/base/checked.h"
#include "core/infer/infer.h"
#include "core/ir/names.h"
#include "core/ops/rule_support.h"
#include "io/onnx/onnx_library.h"

namespace onnxfold::test {
namespace {

Tensor noise(Random& random, const Shape& shape, double low, double high) {
  std::vector<double> values(elementCount(shape));
  for (double& value : values) value = random.uniform(low, high);
  return Tensor::ofDoubles(ElementType::Float, shape, values);
}

/// Taking each dynamic size for 4.
int64_t typicalSize(const Value& value) {
  int64_t size = 1;
  for (const Dim& dim : *value.shape()) size *= dim.constant().value_or(4);
  return size;
}

}  // namespace

Grower::Grower(Model& model, Random& source)
    : NodeFactory(model.opset(), &onnxSchemas()), random(source), graph_(*model.graph) {}

const Value* Grower::grow(const Value& x) {
  static const std::vector<Motif> layers = layerMotifs(), shapes = shapeMotifs();
  if (!x.facts().isTensor() || x.type() != ElementType::Float || !x.shape()) return nullptr;
  const size_t nodes = added_.size(), sides = sideOutputs.size(), results = results_.size();
  try {
    const Value& y = pick(random, chance(0.5) ? layers : shapes)(*this, x);
    require(y.shape() && y.rank() <= 6 && typicalSize(y) <= 20'000, "it is too large");
    results_.push_back(&y);
    return &y;
  } catch (const Error&) {
    for (; added_.size() > nodes; added_.pop_back()) graph_.remove(*added_.back());
    sideOutputs.resize(sides);
    results_.resize(results);
    return nullptr;
  }
}

std::string Grower::freshName() { return cat("v", graph_.nodeCount(), '_', random.next() % 1000); }

const Value& Grower::constant(Tensor value) { return graph_.addInitializer(freshName(), std::move(value)); }

Node& Grower::store(std::unique_ptr<Node> node) {
  require(opset() >= firstOpset(node->op()), "the opset lacks it");
  for (size_t i = 0; i < node->outputCount(); ++i) node->output(i).setName(freshName());
  return *added_.emplace_back(&graph_.add(std::move(node)));
}

int64_t Grower::anyAxis(const Value& x) {
  require(x.rank() > 0, "it has no axis");
  return between(0, *x.rank() - 1);
}

int64_t Grower::staticSize(const Value& x, int64_t axis) {
  const std::optional<Dim> size = x.facts().dim(axis);
  require(size && size->isConstant() && size->value() > 0, "the size is not static");
  return size->value();
}

const Value& Grower::weights(const Shape& shape, double low, double high) {
  return constant(noise(random, shape, low, high));
}

const Value& Grower::peerOf(const Value& x) {
  Operands peers = results_;
  std::erase_if(peers, [&](const Value* peer) { return peer == &x || !sameShape(peer->facts(), x.facts()); });
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a Value is never a temporary.
  return peers.empty() ? x : *pick(random, peers);
}

void declareOutputs(Model& model) {
  inferFacts(model, &onnxSchemas());
  makeNamesUnique(*model.graph);
  for (Value* output : model.graph->outputs()) {
    if (output->isGraphInput() || !output->facts().isTensor() || !output->rank()) continue;
    output->declaration =
        std::make_shared<Declaration>(Declaration{Facts::tensor(output->type(), freshDims(*output->rank()))});
  }
}

Trial growTrial(Random& random) {
  Trial trial{.origin = "grown"};
  trial.model.irVersion = 11;
  trial.model.importOpset("", pick(random, {11, 12, 13, 17, 18, 19, 21, 23}));
  Graph& graph = *trial.model.graph;
  graph.name = "grown";
  Dims shape(pick(random, {2, 3, 3, 4, 4, 4, 4}));
  const double dynamic = pick(random, {0.0, 0.3, 0.8});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = random.chance(axis == 1 ? dynamic / 4 : dynamic) ? Dim::symbol(cat("D", axis))
                                                                   : pick(random, {1, 2, 3, 4, 4, 5, 6, 8, 17});
  }
  Operands results = {&graph.addInput("x", Facts::tensor(ElementType::Float, shape))};
  Grower grower(trial.model, random);
  for (size_t wanted = random.between(2, 9); results.size() <= wanted;) {
    if (const Value* next = grower.grow(*(random.chance(0.85) ? results.back() : pick(random, results))))
      results.push_back(next);
  }
  for (const Value* value : results) {
    if (!value->isGraphInput() && !value->isGraphOutput() && (!value->isUsed() || random.chance(0.05)))
      graph.addOutput(*value);
  }
  for (const Value* value : grower.sideOutputs) graph.addOutput(*value);
  for (const int64_t smallest : {3, 1, 0}) {
    Shape sizes;
    for (const Dim& size : shape) sizes.push_back(size.constant().value_or(random.between(smallest, smallest + 4)));
    trial.feeds.push_back({{"x", noise(random, sizes, -2, 2)}});
  }
  return trial;
}

}  // namespace onnxfold::test
