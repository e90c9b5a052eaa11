#include "tool/driver/optimize/value_info.h"

#include <algorithm>
#include <map>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "io/onnx/onnx_library.h"
#include "passes/engine/known_sizes.h"

namespace onnxfold {
namespace {

/// The inputs' names for their sizes. Runtimes take tensors whose dimensions have one name for equally large,
/// so a name that stands for two sizes in the interface is of no use.
std::unordered_map<Dim, Dim> namesBySize(const Graph& graph) {
  std::map<std::string_view, Dims> sizes;
  for (const std::vector<Value*>* side : {&graph.inputs(), &graph.outputs()}) {
    for (const Value* value : *side) {
      const Facts& declared = value->declaration ? value->declaration->facts : value->facts();
      for (int64_t axis = 0; axis < declared.rank(); ++axis) {
        const auto name = (*declared.shape)[axis].symbolName();
        if (name) sizes[*name].push_back(value->rank() == declared.rank() ? (*value->shape())[axis] : Dim::fresh());
      }
    }
  }
  std::unordered_map<Dim, Dim> names;
  for (const auto& [name, all] : sizes) {
    const bool isOfInput = std::ranges::any_of(graph.inputs(), [&](const Value* input) {
      return input->declaration && input->declaration->facts.shape &&
             std::ranges::count(*input->declaration->facts.shape, Dim::symbol(name)) > 0;
    });
    if (isOfInput && std::ranges::count(all, all[0]) == std::ssize(all)) names.emplace(all[0], Dim::symbol(name));
  }
  return names;
}

/// Once names show that both inputs of such an Add have one shape, ONNX Runtime fuses it with the normalization, into a
/// kernel that is slower than the two.
bool isResidualBeforeNorm(const Node* node) {
  const auto normalizes = [](const Use& use) {
    return use.node != nullptr && (use.node->is(Op::LayerNormalization) || use.node->is(Op::ReduceMean));
  };
  return node->is(Op::Add) && node->input(0).rank() == 3 && node->input(1).rank() == 3 &&
         std::ranges::any_of(node->output().uses(), normalizes);
}

/// Whether ONNX's inference surely agrees with the runtimes on the node. It does not for rounded sizes, for one.
bool hasPlainShapeRule(const Node* node) {
  using enum Op;
  constexpr Op kPlain[] = {BatchNormalization,
                           Concat,
                           ConstantOfShape,
                           DequantizeLinear,
                           Expand,
                           Gather,
                           Gemm,
                           LayerNormalization,
                           MatMul,
                           MatMulInteger,
                           DynamicQuantizeLinear,
                           Pad,
                           QuantizeLinear,
                           Shape,
                           Softmax,
                           Split,
                           Transpose};
  if (hasTrait(*node, kConvolution) || hasTrait(*node, kPool)) return !node->attributes().getFlag("ceil_mode", false);
  if (node->is(Slice)) return !node->hasInput(4) || node->input(4).facts().range.low > 0;
  return hasTrait(*node, kElementwise) || hasTrait(*node, kReshaping) || hasTrait(*node, kReduction) ||
         hasTrait(*node, kGlobalPool) || std::ranges::count(kPlain, node->op()) > 0;
}

/// Where nothing is proved of a dimension, what the file says of it stays.
void declare(Value& value, const std::unordered_map<Dim, Dim>& names) {
  if (!value.facts().isTensor() || value.type() == ElementType::Undefined || !value.shape()) return;
  const Declaration* old = value.declaration.get();
  if (old != nullptr && (old->facts.rank() != value.rank() || contradict(old->facts, value.facts()))) old = nullptr;
  Dims shape = *value.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& size = shape[axis];
    if (size.isConstant()) continue;
    const Dim hint = old != nullptr ? (*old->facts.shape)[axis] : Dim::fresh();
    const bool isStale = hint.isConstant() && !size.hasFreshSymbol();
    size = names.contains(size) ? names.at(size) : isStale ? Dim::fresh() : hint;
  }
  value.declaration = std::make_shared<Declaration>(
      Declaration{Facts::tensor(value.type(), std::move(shape)), old != nullptr ? old->opaque : ""});
}

}  // namespace

void declareInferredShapes(Model& model) try {
  // ONNX's checker computes with a size of -1, and what comes of that may contradict the truth.
  const auto isNegative = [](const Value* value) { return declaresNegativeSize(*value); };
  if (std::ranges::any_of(model.graph->inputs(), isNegative) || std::ranges::any_of(model.graph->outputs(), isNegative))
    return;
  model.graph->sort();
  // A copy knows neither more nor less than a second run on the result would.
  Model copy = model.clone();
  KnownSizes sizes(copy);
  sizes.infer(&onnxSchemas());
  const std::vector<Node*> declared = allNodes(*copy.graph), nodes = allNodes(*model.graph);
  std::unordered_map<Dim, Dim> names;
  if (std::ranges::none_of(declared, isResidualBeforeNorm)) names = namesBySize(*copy.graph);
  for (Node* node : declared) {
    for (size_t i = 0; i < node->outputCount() && hasOnlyValidNodes(*node->graph()); ++i) {
      if (node->usesOutput(i) && !node->output(i).isGraphOutput()) declare(node->output(i), names);
    }
  }
  // A runtime may refuse shapes that contradict ONNX's inference. Asking takes as long as a small model's rewriting.
  const size_t faults = std::ranges::all_of(declared, hasPlainShapeRule) ? 0 : checkWithOnnx(copy, true).size();
  if (faults > 0 && faults > checkWithOnnx(model, true).size()) return;
  for (size_t at = 0; at < nodes.size(); ++at) {
    for (size_t i = 0; i < nodes[at]->outputCount(); ++i)
      nodes[at]->output(i).declaration = declared[at]->output(i).declaration;
  }
} catch (const Error& error) {
  // ONNX's inference has passed a limit. The model is as right without the shapes.
  if (error.kind() != Error::Kind::Unsupported) throw;
}

}  // namespace onnxfold
