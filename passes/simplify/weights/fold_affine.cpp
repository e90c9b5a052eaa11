#include <algorithm>
#include <cmath>

#include "core/tensor/transform.h"
#include "passes/match/permutation.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/weights/layer.h"

namespace onnxfold {
namespace weights {
namespace {

using namespace match;

constexpr int kLongestWalk = 10;
constexpr int64_t kMaxWidth = 1 << 16;

/// All affine nodes from a layer up to `last`, in the layer's own axes, and the Transposes among them.
struct Run {
  const Node* last = nullptr;
  Affine affine;
  Ints perm;
};

/// Each run is one node longer than the one before. Taking many at once rounds the weights only once.
std::vector<Run> runsAfter(const Layer& layer) {
  const Value* value = &layer.node().output();
  std::vector<Run> runs;
  Run run{nullptr, {}, identityPerm(*value->rank())};
  for (int step = 0; step < kLongestWalk && value->soleUser() != nullptr; ++step) {
    run.last = value->soleUser();
    if (const std::optional<Ints> perm = permOf(run.last)) {
      run.perm = permuted(run.perm, *perm);
    } else {
      std::optional<AffineNode> next = AffineNode::of(run.last);
      if (!next) break;
      if (next->affine.axis) next->affine.axis = run.perm[*next->affine.axis];
      const std::optional<Affine> both = run.affine.then(next->affine, value->type());
      if (!both) break;
      run.affine = *both;
      runs.push_back(run);
    }
    value = &run.last->output();
  }
  return runs;
}

Outcome affineIntoLayer(const Node& root, Patch& patch) {
  const std::optional<Layer> original = Layer::of(&root);
  if (!original) return noMatch();
  patch.changesRounding();
  const std::vector<Run> runs = runsAfter(*original);
  Outcome outcome = noMatch();
  for (size_t length = runs.size(); length > 0; --length) {
    const Run& run = runs[length - 1];
    if (length == 1 && run.affine.shifts() && !original->hasBiasInput()) break;
    Layer layer = *original;
    const std::string refusal = layer.append(run.affine);
    if (refusal.empty())
      return patch.replace(*run.last, addTranspose(patch, layer.build(patch, root.input(0)), run.perm));
    if (root.constantInput(1) != nullptr || run.last->is(Op::BatchNormalization)) {
      outcome = miss(*run.last, cat("it cannot go into ", root.describe(), ": ", refusal));
    }
  }
  return outcome;
}

/// Carries an Affine back through nodes that only move data, until a layer takes it. Nodes are added on the way
/// home, so a walk that fails leaves none.
class UpstreamWalk {
 public:
  explicit UpstreamWalk(Patch& patch) : patch_(patch) {}

  /// `value` with the affine applied, or null.
  const Value* apply(const Value& value, const Affine& affine, int depth) {
    const Node* node = value.producer();
    if (node == nullptr || depth == kLongestWalk || value.soleUser() == nullptr || !value.shape()) return nullptr;
    if (const Value* result = intoLayer(*node, affine)) return result;
    if (node->is(Op::Add)) return throughBias(*node, affine, depth + 1);
    if (node->is(Op::Mul)) return throughFactor(*node, affine);
    if (node->is(Op::MatMul)) return throughProduct(*node, affine, depth + 1);
    if (node->is(Op::Split)) return throughSplit(value, affine, depth + 1);
    if (node->is(Op::Gather)) return throughGather(*node, affine, depth + 1);
    if (node->is(Op::Concat)) return throughConcat(*node, affine);
    const std::optional<Affine> before = beforeMove(*node, affine);
    const Value* input = before ? apply(node->input(0), *before, depth + 1) : nullptr;
    return input != nullptr ? &patch_.addLike(*node, node->inputsWith(0, *input)).output() : nullptr;
  }

 private:
  static std::optional<Layer> layerWith(const Node* node, const Affine& affine) {
    std::optional<Layer> layer = Layer::of(node);
    if (!layer || (affine.shifts() && !layer->hasBiasInput()) || !layer->append(affine).empty()) return std::nullopt;
    return layer;
  }

  /// Through a Transpose, or a reshaping that splits the input's last axis.
  static std::optional<Affine> beforeMove(const Node& node, Affine affine) {
    if (const std::optional<Ints> perm = permOf(&node)) {
      if (affine.axis) affine.axis = (*perm)[*affine.axis];
      return affine;
    }
    if (!hasTrait(node, kReshaping)) return std::nullopt;
    if (!affine.axis) return affine;
    const Dims& shape = *node.output().shape();
    const std::optional<int64_t> width = lastSize(node.input(0));
    const std::optional<int64_t> inner = product(Dims(shape.begin() + *affine.axis + 1, shape.end())).constant();
    const auto count = static_cast<int64_t>(affine.size());
    if (!width || *width == 0 || *width > kMaxWidth) return std::nullopt;
    if (!inner || *inner == 0 || *width % *inner != 0 || *width / *inner % count != 0) return std::nullopt;
    Affine result{{}, {}, *node.input(0).rank() - 1};
    for (int64_t i = 0; i < *width; ++i) {
      result.scale.push_back(affine.scale[i / *inner % count]);
      result.shift.push_back(affine.shift[i / *inner % count]);
    }
    return result;
  }

  /// An Affine on a whole axis that acts as `part` on `count` indices from `first` on.
  static std::optional<Affine> onPart(const Affine& part, const Value& whole, int64_t axis, int64_t first,
                                      int64_t count) {
    const std::optional<Dim> size = whole.facts().dim(axis);
    if (part.axis || !size || !size->isConstant() || first < 0 || first + count > size->value()) return std::nullopt;
    if (size->value() > kMaxWidth) return std::nullopt;
    Affine result = Affine().spread(axis, size->value());
    std::fill_n(result.scale.begin() + first, count, part.scale[0]);
    std::fill_n(result.shift.begin() + first, count, part.shift[0]);
    return result;
  }

  /// The one index that a Gather takes, from the front.
  static std::optional<int64_t> pickedIndex(const Node& node, const Value& source, int64_t axis) {
    if (!node.is(Op::Gather) || &node.input(0) != &source || read<AxisParams>(node).axis != axis) return std::nullopt;
    const std::optional<double> index = scalarOf(node.input(1));
    return index && *index >= 0 ? std::optional(static_cast<int64_t>(*index)) : std::nullopt;
  }

  const Value* intoLayer(const Node& node, const Affine& affine) {
    const std::optional<Layer> layer = layerWith(&node, affine);
    return layer ? &layer->build(patch_, node.input(0)) : nullptr;
  }

  const Value* throughBias(const Node& add, const Affine& affine, int depth) {
    const std::optional<AffineNode> bias = AffineNode::of(&add);
    const ElementType type = add.output().type();
    const std::optional<Affine> both = bias ? bias->affine.then(affine, type) : std::nullopt;
    if (!both || !affine.scales() || !fitsIn(both->shift, type)) return nullptr;
    const Value* input = apply(*bias->input, {affine.scale, Numbers(affine.size(), 0), affine.axis}, depth);
    if (input == nullptr) return nullptr;
    return &patch_.add(Op::Add, {input, &constantAlong(patch_, both->shift, *input, both->axis)});
  }

  /// After dynamic quantization a product is scaled by the input's scale times the weight's, one for each column.
  const Value* throughFactor(const Node& mul, const Affine& affine) {
    const Node* scales = soleProducer(mul.input(1), Op::Mul);
    const Tensor* columns = scales != nullptr ? scales->constantInput(1) : nullptr;
    if (columns == nullptr || columns->type() != ElementType::Float || columns->rank() != 1) return nullptr;
    const int64_t lastAxis = *mul.output().rank() - 1;
    if (affine.shifts() || !affine.isAlong(lastAxis) || lastSize(mul.output()) != columns->size()) return nullptr;
    if (!mayRewriteConstant(scales->input(1)) || !hasTrait(mul, kElementwise)) return nullptr;
    const Tensor factors = Tensor::of({std::ssize(affine.scale)}, affine.scale);
    const Value& factor = patch_.add(Op::Mul, {&scales->input(0), &patch_.constant(scaled(*columns, factors))});
    return &patch_.add(Op::Mul, {&mul.input(0), &factor});
  }

  const Value* throughProduct(const Node& matMul, const Affine& affine, int depth) {
    if (affine.axis || affine.shifts()) return nullptr;
    // A factor above 1 would make the values in between larger, for which half floats have no room.
    if (matMul.output().type() == ElementType::Float16 && std::abs(affine.scale[0]) > 1) return nullptr;
    for (const size_t side : {0, 1}) {
      if (const Value* input = apply(matMul.input(side), affine, depth)) {
        return &patch_.addLike(matMul, matMul.inputsWith(side, *input)).output();
      }
    }
    return nullptr;
  }

  const Value* throughSplit(const Value& part, const Affine& affine, int depth) {
    const Node& split = *part.producer();
    const std::optional<SplitParams> params = tryRead<SplitParams>(split);
    const std::optional<Ints> sizes = params ? toNumbers(params->sizes) : std::nullopt;
    if (!sizes) return nullptr;
    int64_t first = 0;
    for (size_t i = 0; i < part.outputIndex(); ++i) first += (*sizes)[i];
    const auto whole = onPart(affine, split.input(0), params->axis, first, (*sizes)[part.outputIndex()]);
    const Value* input = whole ? apply(split.input(0), *whole, depth) : nullptr;
    if (input == nullptr) return nullptr;
    const Node& rebuilt = patch_.addLike(split, split.inputsWith(0, *input));
    for (size_t i = 0; i < split.outputCount(); ++i) {
      if (i != part.outputIndex() && split.usesOutput(i)) patch_.rewire(split.output(i), rebuilt.output(i));
    }
    return &rebuilt.output(part.outputIndex());
  }

  /// Gathers that each take another index of a Transpose act as a Split.
  const Value* throughGather(const Node& gather, const Affine& affine, int depth) {
    const Value& source = gather.input(0);
    const std::vector<const Node*> users = fewUsers(source);
    if (users.empty() || source.producerIf(Op::Transpose) == nullptr || !source.rank()) return nullptr;
    const int64_t axis = read<AxisParams>(gather).axis;
    const std::optional<int64_t> index = pickedIndex(gather, source, axis);
    for (const Node* user : users) {
      const std::optional<int64_t> other = pickedIndex(*user, source, axis);
      if (!other || (user != &gather && other == index)) return nullptr;
    }
    const Node& transpose = *source.producer();
    std::optional<Affine> whole = onPart(affine, source, axis, *index, 1);
    if (whole) whole = beforeMove(transpose, *whole);
    const Value* input = whole ? apply(transpose.input(0), *whole, depth) : nullptr;
    if (input == nullptr) return nullptr;
    const Value& moved = patch_.addLike(transpose, {input}).output();
    for (const Node* user : users) {
      if (user != &gather) rebuild(patch_, *user, user->inputsWith(0, moved));
    }
    return &patch_.addLike(gather, gather.inputsWith(0, moved)).output();
  }

  const Value* throughConcat(const Node& concat, const Affine& affine) {
    const int64_t axis = read<AxisParams>(concat).axis;
    std::vector<Layer> layers;
    int64_t first = 0;
    for (const Value* part : concat.inputs()) {
      const std::optional<Dim> size = part->facts().dim(axis);
      if (part->soleUser() == nullptr || !size || !size->isConstant()) return nullptr;
      const auto piece = [&](const Numbers& all) {
        return affine.axis == axis ? Numbers(all.begin() + first, all.begin() + first + size->value()) : all;
      };
      std::optional<Layer> layer = layerWith(part->producer(), {piece(affine.scale), piece(affine.shift), affine.axis});
      if (!layer) return nullptr;
      layers.push_back(*std::move(layer));
      first += size->value();
    }
    Operands inputs;
    for (const Layer& layer : layers) inputs.push_back(&layer.build(patch_, layer.node().input(0)));
    return &patch_.addLike(concat, inputs).output();
  }

  Patch& patch_;
};

Outcome affineIntoUpstreamLayer(const Node& root, Patch& patch) {
  const std::optional<AffineNode> step = AffineNode::of(&root);
  patch.changesRounding();
  const Value* result = step ? UpstreamWalk(patch).apply(*step->input, step->affine, 0) : nullptr;
  return result != nullptr ? patch.replace(root, *result) : noMatch();
}

Outcome dropZeroBias(const Node& root, Patch& patch) {
  const size_t index = opInfo(root.op()).inputs.bias;
  const Tensor* bias = root.constantInput(index);
  if (bias == nullptr || !opsetHas(root, Feature::OptionalBias)) return noMatch();
  if (bias->size() == 0 || bias->doubleAt(0) != 0 || bias->uniformValue() != 0.0) return noMatch();
  Operands inputs = root.inputs();
  inputs.resize(index);
  rebuild(patch, root, inputs);
  return patch.done();
}

}  // namespace
}  // namespace weights

Pass foldAffinePass() {
  return {.name = "fold-affine",
          .description = "Folds BatchNormalization and constant Mul, Div, Add and Sub into the weights before them.",
          .rules = {{"affine-into-layer",
                     {Op::Conv, Op::ConvTranspose, Op::Gemm, Op::MatMul, Op::LayerNormalization, Op::RMSNormalization,
                      Op::InstanceNormalization, Op::GroupNormalization},
                     weights::affineIntoLayer},
                    {"affine-into-upstream-layer", weights::affineOps(), weights::affineIntoUpstreamLayer},
                    {"zero-bias", {Op::Conv, Op::ConvTranspose, Op::Gemm, Op::QLinearConv}, weights::dropZeroBias}}};
}

}  // namespace onnxfold
