// Layers that read one input become one layer and a Split.
#include <algorithm>
#include <unordered_map>

#include "core/base/checked.h"
#include "core/tensor/transform.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/hoist.h"
#include "passes/match/pieces.h"
#include "passes/match/quantization.h"

namespace onnxfold::fuse {
namespace {

/// A MatMul, MatMulInteger, Gemm or Conv with constant weights.
struct Sibling {
  static std::optional<Sibling> of(const Node& node);

  int64_t width() const { return weight().dim(weightAxis); }
  const Tensor& weight() const { return *node->constantInput(1); }
  /// The input with one entry per output channel: a bias, or MatMulInteger's zero point.
  size_t vectorInput() const { return node->is(Op::MatMulInteger) ? 3 : 2; }
  const Tensor* vector() const { return node->constantInput(vectorInput()); }

  const Node* node;
  int64_t weightAxis;
};

std::optional<Sibling> Sibling::of(const Node& node) {
  const bool isConv = node.is(Op::Conv);
  if (!node.output().shape() || !opsetHas(node, Op::Gemm, Feature::NumpyBroadcast) ||
      !mayRewriteConstant(node.input(1)) || readsDequantized(node))
    return std::nullopt;
  if (isConv ? read<ConvParams>(node).group != 1 : node.input(1).rank() != 2) return std::nullopt;
  if (node.is(Op::Gemm) && node.output().rank() != 2) return std::nullopt;
  const Sibling sibling{&node, isConv || (node.is(Op::Gemm) && read<GemmParams>(node).transB) ? 0 : 1};
  if (sibling.weight().size() == 0) return std::nullopt;
  if (!node.hasInput(sibling.vectorInput())) return sibling;
  const Tensor* vector = sibling.vector();
  const bool perChannel =
      vector != nullptr &&
      (vector->size() == 1 || (vector->size() == sibling.width() && vector->dim(-1) == sibling.width()));
  return perChannel ? std::optional(sibling) : std::nullopt;
}

/// A runtime does a Conv's or a Gemm's activation in the same kernel, so only siblings with the same one may merge.
Op activationOf(const Node& node) {
  const Node* follower = node.is(Op::Conv) || node.is(Op::Gemm) ? elementwiseFollower(node.output()) : nullptr;
  return follower != nullptr ? follower->op() : Op::Identity;
}

bool sameParameters(const Node& a, const Node& b) {
  if (a.is(Op::Conv)) return read<ConvParams>(a).window == read<ConvParams>(b).window;
  if (a.is(Op::MatMulInteger)) return sameContents(a.inputIf(2), b.inputIf(2));
  const auto left = read<GemmParams>(a), right = read<GemmParams>(b);
  return left.alpha == right.alpha && left.beta == right.beta && left.transA == right.transA &&
         left.transB == right.transB;
}

bool canMerge(const Sibling& a, const Sibling& b) {
  return a.node->is(b.node->op()) && a.weight().type() == b.weight().type() && sameParameters(*a.node, *b.node) &&
         activationOf(*a.node) == activationOf(*b.node);
}

Tensor joinedWeights(const std::vector<Sibling>& group) {
  std::vector<Tensor> weights(group.size());
  std::transform(group.begin(), group.end(), weights.begin(), [](const Sibling& sibling) { return sibling.weight(); });
  return concatenated(weights, group[0].weightAxis);
}

/// Those that lack one get zeros.
Tensor joinedVectors(const std::vector<Sibling>& group) {
  const ElementType type = group[0].weight().type();
  std::vector<Tensor> vectors;
  for (const Sibling& sibling : group) {
    const Tensor* own = sibling.vector();
    const bool whole = own != nullptr && own->size() == sibling.width();
    vectors.push_back(whole ? own->reshaped({own->size()})
                            : Tensor::filled(type, {sibling.width()}, own != nullptr ? own->doubleAt(0) : 0));
  }
  return concatenated(vectors, 0);
}

/// The inputs of one layer that does the work of all.
Operands joinedInputs(const std::vector<Sibling>& group, const Value& data, Patch& patch) {
  const Sibling& first = group[0];
  Operands inputs = first.node->inputsWith(0, data);
  inputs[1] = &patch.constant(joinedWeights(group));
  const auto hasVector = [](const Sibling& sibling) { return sibling.vector() != nullptr; };
  if (std::none_of(group.begin(), group.end(), hasVector)) return inputs;
  const Tensor vectors = joinedVectors(group);
  const auto shared = first.node->is(Op::MatMulInteger) ? vectors.uniformValue() : std::nullopt;
  inputs.resize(first.vectorInput() + 1);
  inputs.back() = &patch.constant(shared ? Tensor::scalar(vectors.type(), *shared) : vectors);
  return inputs;
}

/// Two layers are no more nodes than one and a Split, unless what follows them merges too.
bool savesNodes(const std::vector<Sibling>& group) {
  if (group.size() != 2) return group.size() > 2;
  const Node *a = elementwiseFollower(group[0].node->output()), *b = elementwiseFollower(group[1].node->output());
  if (a == nullptr || b == nullptr || !a->is(b->op()) || a->attributes() != b->attributes()) return false;
  if (a->is(Op::Clip)) return sameContents(a->inputIf(1), b->inputIf(1)) && sameContents(a->inputIf(2), b->inputIf(2));
  const auto addsBias = [](const Node& add, const Sibling& sibling) {
    const Value& bias = otherInput(add, sibling.node->output());
    return add.is(Op::Add) && !sibling.node->is(Op::Conv) && bias.rank() == 1 && mayRewriteConstant(bias);
  };
  return a->inputCount() == 1 || (addsBias(*a, group[0]) && addsBias(*b, group[1]));
}

/// ONNX Runtime keeps images in blocks of channels from one Conv to the next, and must leave that layout for a Split.
/// Merging pays for that only where it fills up blocks.
bool slowsBlockedLayout(const std::vector<Sibling>& group) {
  constexpr int64_t kBlock = 16;
  const Tensor& weight = group[0].weight();
  if (weight.rank() != 4 || weight.type() != ElementType::Float) return false;
  int64_t channels = 0, blocks = 0;
  for (const Sibling& sibling : group) {
    channels += sibling.width();
    blocks += ceilDiv(sibling.width(), kBlock);
  }
  return ceilDiv(channels, kBlock) == blocks;
}

Outcome mergeGroup(const std::vector<Sibling>& group, bool evenIfSlower, Patch& patch) {
  const Node& first = *group[0].node;
  if (!savesNodes(group))
    return miss(first, "with its sibling it would be one layer and a Split, which is no fewer nodes");
  if (!evenIfSlower && slowsBlockedLayout(group))
    return miss(first,
                "merged with its siblings it runs slower in ONNX Runtime; the pass merge-sibling-convs does it anyway");
  // Each layer of a decoder projects the encoder's whole output. Together those results would not stay in the cache.
  constexpr size_t kQueryKeyValue = 3;
  if (!first.is(Op::Conv) && first.output().rank() > 2 && group.size() > kQueryKeyValue)
    return miss(first, "so many products of a sequence are slower as one");
  const Value& whole = patch.addLike(first, joinedInputs(group, first.input(0), patch)).output();
  SplitParams params{first.is(Op::Conv) ? 1 : *whole.rank() - 1};
  for (const Sibling& sibling : group) params.sizes.emplace_back(sibling.width());
  const Node& split = patch.addNode(Op::Split, {&whole}, params);
  for (size_t i = 0; i < group.size(); ++i) patch.rewire(group[i].node->output(), split.output(i));
  return patch.done();
}

/// Merges the first of the nodes with all that fit it, and leaves the others in the list.
void mergeWithFirst(std::vector<const Node*>& nodes, bool evenIfSlower, Rewriter& rewriter) {
  const Node& first = *nodes[0];
  nodes.erase(nodes.begin());
  rewriter.attempt("sibling-layers", first, [&](Patch& patch) {
    const auto leader = Sibling::of(first);
    if (!leader) return noMatch();
    std::vector<Sibling> group = {*leader};
    std::erase_if(nodes, [&](const Node* node) {
      const auto sibling = node->isRemoved() ? std::nullopt : Sibling::of(*node);
      if (sibling && canMerge(*leader, *sibling)) group.push_back(*sibling);
      return group.back().node == node;
    });
    return group.size() > 1 ? mergeGroup(group, evenIfSlower, patch) : noMatch();
  });
}

void mergeSiblings(bool onlyConvs, const Graph& graph, Rewriter& rewriter) {
  std::vector<std::vector<const Node*>> families;
  std::unordered_map<const Value*, size_t> familyOf;
  for (const Node* node : graph.nodes()) {
    const bool isLayer =
        node->is(Op::MatMul) || node->is(Op::MatMulInteger) || node->is(Op::Gemm) || node->is(Op::Conv);
    if (!(onlyConvs ? node->is(Op::Conv) : isLayer) || !node->hasInput(0) || node->input(0).uses().size() < 2 ||
        node->constantInput(1) == nullptr || node->constantInput(0) != nullptr)
      continue;
    const auto [entry, isNew] = familyOf.emplace(&node->input(0), families.size());
    if (isNew) families.emplace_back();
    families[entry->second].push_back(node);
  }
  for (std::vector<const Node*>& family : families) {
    while (family.size() > 1 && family.size() <= shapes::kMaxParts) mergeWithFirst(family, onlyConvs, rewriter);
  }
}

/// Equal parts of the channels that each go through a Conv and are joined again are one Conv with groups.
Outcome formGroupedConv(const Node& concat, Patch& patch) {
  const Node* first = concat.input(0).producerIf(Op::Conv);
  const Node* split = first != nullptr ? first->input(0).producerIf(Op::Split) : nullptr;
  if (split == nullptr || split->outputCount() != concat.inputCount()) return noMatch();
  if (read<AxisParams>(concat).axis != 1 || read<SplitParams>(*split).axis != 1) return noMatch();
  std::vector<Sibling> group;
  for (size_t i = 0; i < concat.inputCount(); ++i) {
    const Node* conv = soleProducer(concat.input(i), Op::Conv);
    const auto sibling = conv != nullptr && conv->inputIf(0) == &split->output(i) ? Sibling::of(*conv) : std::nullopt;
    if (!sibling) return noMatch();
    group.push_back(*sibling);
    if (!canMerge(group[0], *sibling) || sibling->weight().shape() != group[0].weight().shape()) return noMatch();
  }
  // OpenCV keeps channels in blocks, and writes past the end of its output where a group ends inside one.
  constexpr int64_t kBlock = 8;
  const bool fillsBlocks = group[0].width() % kBlock == 0 && group[0].weight().dim(1) % kBlock == 0;
  if (!fillsBlocks && patch.target().has(Fault::NarrowConvGroups))
    return miss(concat, "OpenCV may crash on a Conv whose groups are no multiple of 8 channels");
  auto params = read<ConvParams>(*first);
  params.group = std::ssize(group);
  return patch.replace(concat, patch.add(Op::Conv, joinedInputs(group, split->input(0), patch), params));
}

}  // namespace

Pass mergeSiblingsPass() {
  return {
      .name = "merge-siblings",
      .description =
          "Makes one layer and a Split of MatMuls, Gemms or Convs that read one input, with what follows them all.",
      .phase = Phase::Fuse,
      .isChoice = true,
      .rules = {{"hoist-above-split", {Op::Split}, hoistAboveSplit}, {"grouped-conv", {Op::Concat}, formGroupedConv}},
      .graphRule = std::bind_front(mergeSiblings, false)};
}

Pass mergeSiblingConvsPass() {
  return {.name = "merge-sibling-convs",
          .description = "Also merges wide sibling Convs, which leaves fewer nodes but is slower in ONNX Runtime.",
          .phase = Phase::Fuse,
          .byDefault = false,
          .isChoice = true,
          .graphRule = std::bind_front(mergeSiblings, true)};
}

}  // namespace onnxfold::fuse
