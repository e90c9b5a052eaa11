#include <algorithm>

#include "core/ir/clone.h"
#include "core/ops/control_params.h"
#include "passes/rewrite.h"
#include "tests/random/grower.h"

namespace onnxfold::test {
namespace {

/// Each of these makes one small change near `node`, and says whether it found something to change.
using Mutation = bool (*)(Model& model, Node& node, Random& random);

int64_t nudge(int64_t value, Random& random) {
  if (value > INT32_MAX || value < INT32_MIN) return random.between(-2, 3);
  return pick<int64_t>(random, {value + 1, value + 1, value - 1, value - 1, -value, 0, 1, -1, 2 * value});
}

void nudge(Ints& values, Random& random) {
  int64_t& value = values[random.next() % values.size()];
  if (random.chance(0.3)) {
    std::swap(value, values[random.next() % values.size()]);
  } else {
    value = nudge(value, random);
  }
}

size_t anyInput(const Node& node, Random& random) { return random.next() % std::max<size_t>(node.inputCount(), 1); }

bool changeAttribute(Model& /*model*/, Node& node, Random& random) {
  std::vector<Attribute>& all = node.attributes().all();
  if (all.empty() || node.hasSubgraphs() || node.is(Op::Constant)) return false;
  const auto attribute = all.begin() + random.between(0, std::ssize(all) - 1);
  if (auto* number = std::get_if<int64_t>(&attribute->content); number != nullptr && random.chance(0.8)) {
    *number = nudge(*number, random);
  } else if (auto* list = std::get_if<Ints>(&attribute->content); list != nullptr && !list->empty()) {
    nudge(*list, random);
  } else if (auto* real = std::get_if<float>(&attribute->content)) {
    *real *= pick(random, {2.0F, -1.0F});
  } else {
    all.erase(attribute);
  }
  return true;
}

bool addAttribute(Model& /*model*/, Node& node, Random& random) {
  using enum Op;
  static const std::vector<std::pair<Op, const char*>> kFlags = {{MaxPool, "ceil_mode"},
                                                                 {AveragePool, "ceil_mode"},
                                                                 {AveragePool, "count_include_pad"},
                                                                 {Gemm, "transA"},
                                                                 {Gemm, "transB"},
                                                                 {Reshape, "allowzero"},
                                                                 {ReduceMean, "keepdims"},
                                                                 {ReduceSum, "keepdims"},
                                                                 {ReduceMax, "keepdims"},
                                                                 {Softmax, "axis"},
                                                                 {Gather, "axis"},
                                                                 {Split, "axis"},
                                                                 {Flatten, "axis"},
                                                                 {Shape, "start"},
                                                                 {LayerNormalization, "axis"},
                                                                 {ArgMax, "select_last_index"}};
  const size_t before = node.attributes().all().size();
  for (const auto& [op, name] : kFlags) {
    if (node.is(op) && random.chance(0.6)) node.attributes().setInt(name, random.between(0, 1));
  }
  if (node.is(Gemm) && random.chance(0.5)) node.attributes().setFloat(pick(random, {"alpha", "beta"}), 0.5F);
  return node.attributes().all().size() > before;
}

Tensor changedTensor(const Tensor& tensor, Random& random) {
  if (tensor.size() == 0 || random.chance(0.3)) {
    Shape shape = tensor.shape();
    if (shape.size() > 1 && random.chance(0.5)) {
      std::swap(shape[random.next() % shape.size()], shape.back());
    } else {
      shape.insert(random.chance(0.5) ? shape.begin() : shape.end(), random.between(1, 3), 1);
    }
    return tensor.reshaped(shape);
  }
  if (!isFloating(tensor.type())) {
    Ints values = tensor.toInts();
    nudge(values, random);
    return Tensor::ofInts(tensor.type(), tensor.shape(), values);
  }
  std::vector<double> values = tensor.toDoubles();
  double& value = values[random.next() % values.size()];
  value = pick(random, {-value, 1.5 * value, value + 1, 0.0, 1.0});
  return Tensor::ofDoubles(tensor.type(), tensor.shape(), values);
}

bool changeConstant(Model& model, Node& node, Random& random) {
  const size_t index = anyInput(node, random);
  const Tensor* tensor = node.constantInput(index);
  if (tensor == nullptr || tensor->type() == ElementType::String) return false;
  const Tensor changed = changedTensor(*tensor, random);
  if (node.is(Op::QuantizeLinear) && index == 1 && changed.uniformValue() == 0.0) return false;
  node.setInput(index, &model.graph->addInitializer("changed", changed));
  return true;
}

bool makeOverridable(Model& model, Node& node, Random& random) {
  const size_t index = anyInput(node, random);
  const Tensor* tensor = node.constantInput(index);
  if (tensor == nullptr || model.irVersion < 4) return false;
  Value& input = model.graph->addInput(cat("open", model.graph->inputs().size()),
                                       Facts::tensor(tensor->type(), toDims(tensor->shape())));
  model.graph->setDefault(input, *tensor);
  node.setInput(index, &input);
  return true;
}

bool swapOperands(Model& /*model*/, Node& node, Random& random) {
  const size_t a = anyInput(node, random), b = anyInput(node, random);
  const Value *first = node.inputIf(a), *second = node.inputIf(b);
  if (first == second || first == nullptr || second == nullptr || first->type() != second->type()) return false;
  node.setInput(a, second);
  node.setInput(b, first);
  return true;
}

bool swapOperator(Model& /*model*/, Node& node, Random& random) {
  using enum Op;
  static const std::vector<std::vector<Op>> kFamilies = {
      {Add, Sub, Mul, Div, Max, Min},
      {Relu, Sigmoid, Tanh, Neg, Abs, Erf, Exp, Sqrt, Identity, Ceil, Floor},
      {ReduceMean, ReduceMax, ReduceMin, ReduceSum},
      {MaxPool, AveragePool},
      {Less, Greater, Equal},
      {Softmax, LogSoftmax},
      {Conv, ConvTranspose},
      {And, Or, Xor},
      {ArgMax, ArgMin}};
  for (const std::vector<Op>& family : kFamilies) {
    if (std::count(family.begin(), family.end(), node.op()) == 0 || node.outputCount() != 1) continue;
    Node& other = node.graph()->add(Node::create(pick(random, family), node.opset(), node.inputs(), node.attributes()));
    other.output().setName(node.output().name());
    other.output().declaration = node.output().declaration;
    Graph::replaceUses(node.output(), other.output());
    node.graph()->remove(node);
    return true;
  }
  return false;
}

/// Another value of the same type and shape, so that two parts of a pattern no longer read the same thing.
bool readOther(Model& model, Node& node, Random& random) {
  const size_t index = anyInput(node, random);
  const Node& source = *pick(random, model.graph->nodes());
  const Value* other = source.inputIf(anyInput(source, random));
  if (other == nullptr || !node.hasInput(index) || other == &node.input(index) || node.graph() != source.graph())
    return false;
  if (source.position > node.position || other->type() != node.input(index).type() ||
      other->rank() != node.input(index).rank())
    return false;
  node.setInput(index, other);
  return true;
}

bool exposeResult(Model& model, Node& node, Random& random) {
  const Value& value = node.output(random.next() % node.outputCount());
  if (node.graph() != model.graph.get() || value.isGraphOutput() || !value.rank() || value.name().empty()) return false;
  model.graph->addOutput(value);
  return true;
}

bool makeSizeDynamic(Model& model, Node& /*node*/, Random& random) {
  const int64_t size = random.between(1, 8);
  bool changed = false;
  for (Value* input : model.graph->inputs()) {
    Facts facts = input->declaration->facts;
    if (!facts.shape || input->initializer() != nullptr) continue;
    for (Dim& dim : *facts.shape) {
      if (dim != size || random.chance(0.2)) continue;
      dim = Dim::symbol(cat("was", size));
      changed = true;
    }
    input->declaration = std::make_shared<Declaration>(Declaration{facts});
    input->facts() = facts;
  }
  return changed;
}

/// Puts a motif before one of the node's inputs, or beside it.
bool growAtInput(Model& model, Node& node, Random& random) {
  const size_t index = anyInput(node, random);
  if (!node.hasInput(index) || node.graph() != model.graph.get() || model.opset() < 11) return false;
  const Value* grown = Grower(model, random).grow(node.input(index));
  if (grown == nullptr || grown == &node.input(index)) return false;
  if (grown->rank() == node.input(index).rank() && random.chance(0.8)) {
    node.setInput(index, grown);
  } else {
    model.graph->addOutput(*grown);
  }
  return true;
}

bool growAtOutput(Model& model, Node& /*node*/, Random& random) {
  const size_t index = random.next() % model.graph->outputs().size();
  const Value* grown = model.opset() < 11 ? nullptr : Grower(model, random).grow(*model.graph->outputs()[index]);
  if (grown != nullptr) model.graph->setOutput(index, *grown);
  return grown != nullptr;
}

/// The whole graph becomes both branches of an If on a new input.
void moveIntoBranches(Trial& trial, Random& random) {
  Graph& graph = *trial.model.graph;
  trial.options.keep.clear();
  const auto branch = [&] {
    ValueMap map;
    GraphPtr copy = cloneGraph(graph, map);
    for (size_t i = graph.inputs().size(); i-- > 0;) {
      Graph::replaceUses(*copy->inputs()[i], *graph.inputs()[i]);
      copy->removeInput(*copy->inputs()[i]);
    }
    return copy;
  };
  NodeDraft draft;
  BranchParams::write(draft, branch(), branch());
  const Value& condition = graph.addInput("taken", Facts::tensor(ElementType::Bool, Dims()));
  for (Feed& feed : trial.feeds) feed["taken"] = Tensor::scalar(ElementType::Bool, random.chance(0.5));
  const std::vector<Node*> old = graph.nodes();
  Node& node =
      graph.add(Node::create(Op::If, trial.model.opset(), {&condition}, std::move(draft.attributes), draft.outputs));
  for (size_t i = 0; i < node.outputCount(); ++i) graph.setOutput(i, node.output(i));
  for (Node* each : old) graph.remove(*each);
}

void mutate(Model& model, Random& random) {
  static constexpr Mutation kMutations[] = {changeAttribute, changeAttribute, addAttribute,   addAttribute,
                                            changeConstant,  changeConstant,  changeConstant, changeConstant,
                                            makeOverridable, swapOperands,    swapOperator,   readOther,
                                            exposeResult,    makeSizeDynamic, growAtInput,    growAtOutput};
  for (int attempt = 0; attempt < 20; ++attempt) {
    if (pick(random, kMutations)(model, *pick(random, allNodes(*model.graph)), random)) break;
  }
  declareOutputs(model);
}

}  // namespace

std::vector<TextCase> runnableCases() {
  std::vector<std::filesystem::path> files(std::filesystem::recursive_directory_iterator("tests/passes"), {});
  std::sort(files.begin(), files.end());
  std::vector<TextCase> cases;
  for (const std::filesystem::path& file : files) {
    if (file.extension() != ".onnxtxt" || file.stem().extension() == ".after") continue;
    for (const TextCase& test : readCases(file)) {
      if (test.header("run") != "no") cases.push_back(test);
    }
  }
  return cases;
}

Trial unchangedTrial(const TextCase& test) {
  Trial trial{test.original(), {}, test.options(), std::stod(test.header("tolerance", "-1")), test.title};
  trial.feeds = test.feeds(trial.model);
  return trial;
}

Trial mutateTrial(const TextCase& test, Random& random) {
  Trial trial = unchangedTrial(test);
  declareOutputs(trial.model);
  if (random.chance(0.15)) {
    RewriteOptions conversion{.only = {"convert-opset"}, .schemas = trial.options.schemas};
    conversion.target.accepts.minOpset = random.between(trial.model.opset(), std::max(trial.model.opset(), 24));
    rewrite(trial.model, conversion);
  }
  for (int count = pick(random, {1, 1, 1, 1, 2, 2, 3}); count > 0; --count) mutate(trial.model, random);
  // Sizes that have become dynamic get other values here.
  trial.feeds.push_back(test.feeds(trial.model).back());
  if (random.chance(0.08)) moveIntoBranches(trial, random);
  if (random.chance(0.7)) trial.options.only.clear();
  return trial;
}

}  // namespace onnxfold::test
