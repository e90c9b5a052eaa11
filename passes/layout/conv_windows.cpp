#include "core/base/checked.h"
#include "passes/layout/layout.h"
#include "passes/match/permutation.h"
#include "passes/match/rearrangement.h"

/// TensorFlow writes a dilated convolution as SpaceToBatch, a plain one, and BatchToSpace. ONNX has neither of the
/// two, so each converter spells them with other Reshapes and Transposes.
namespace onnxfold {
namespace layout {
namespace {

using namespace match;
using Chain = std::span<const Node* const>;

/// Perms to [N, C, spatial…] from itself, from channels last, and from channels before the batch.
std::vector<Ints> usualLayouts(int64_t rank) {
  Ints channelsLast = {0, rank - 1}, batchSecond = identityPerm(rank);
  for (int64_t axis = 1; axis < rank - 1; ++axis) channelsLast.push_back(axis);
  std::swap(batchSecond[0], batchSecond[1]);
  return {identityPerm(rank), channelsLast, batchSecond};
}

/// How a whole image [N, C, spatial…] is cut into the interleaved images that the Conv takes as a batch.
struct Blocks {
  /// [N, C, size 0, block 0, size 1, block 1, …] for the batch `small`.
  Dims splitShape(const Dims& small) const {
    Dims shape = {batch, small[1]};
    for (size_t axis = 0; axis < sizes.size(); ++axis) shape.insert(shape.end(), {small[axis + 2], sizes[axis]});
    return shape;
  }

  Dims wholeShape(const Dims& small) const {
    Dims shape = {batch, small[1]};
    for (size_t axis = 0; axis < sizes.size(); ++axis) shape.push_back(small[axis + 2] * sizes[axis]);
    return shape;
  }

  /// From the split shape to the batch.
  Ints perm() const {
    Ints result;
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) result.push_back(2 * axis + 3);
    result.insert(batchOutermost ? result.begin() : result.end(), 0);
    result.push_back(1);
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) result.push_back(2 * axis + 2);
    return result;
  }

  Dim batch;
  Ints sizes;
  bool batchOutermost = false;
};

std::optional<Blocks> blocksBetween(const Dims& whole, const Dims& small) {
  Blocks blocks{whole[0]};
  for (size_t axis = 2; axis < whole.size(); ++axis) {
    const std::optional<Dim> size = exactDiv(whole[axis], small[axis]);
    if (!size || !size->isConstant() || size->value() < 1) return std::nullopt;
    blocks.sizes.push_back(size->value());
  }
  const bool isCut = blocks.sizes != Ints(blocks.sizes.size(), 1);
  return isCut && whole[1] == small[1] ? std::optional(blocks) : std::nullopt;
}

/// An end of the pattern: a value, and the perm that takes it to [N, C, spatial…].
struct End {
  const Value* value = nullptr;
  Ints perm;
};

std::optional<End> findBatchToSpace(const Node& conv, const Blocks& blocks) {
  const Dims& small = *conv.output().shape();
  const Dims whole = blocks.wholeShape(small);
  const std::vector<const Node*> chain = movesStartingAt(conv.output());
  for (size_t length = chain.size(); length > 0; --length) {
    const Value& result = chain[length - 1]->output();
    for (const Ints& perm : usualLayouts(std::ssize(small))) {
      if (result.shape() != permuted(whole, inverse(perm))) continue;
      // Cutting the result into blocks again must give back the Conv's output.
      std::optional<Rearrangement> moves = Rearrangement::of(Chain(chain).first(length));
      if (moves && moves->transpose(*result.shape(), perm) &&
          moves->transpose(blocks.splitShape(small), blocks.perm()) && *moves == Rearrangement(small)) {
        return End{&result, perm};
      }
    }
  }
  return std::nullopt;
}

/// The blocks, if the chain is a SpaceToBatch of an input in this layout.
std::optional<Blocks> matchSpaceToBatch(Chain chain, const Ints& perm) {
  const Dims &source = *chain.front()->input(0).shape(), &small = *chain.back()->output().shape();
  std::optional<Blocks> blocks = blocksBetween(permuted(source, perm), small);
  if (!blocks) return std::nullopt;
  for (const bool batchOutermost : {false, true}) {
    blocks->batchOutermost = batchOutermost;
    Rearrangement wanted(source);
    if (wanted.transpose(source, perm) && wanted.transpose(blocks->splitShape(small), blocks->perm()) &&
        Rearrangement::of(chain) == wanted) {
      return blocks;
    }
  }
  return std::nullopt;
}

bool hasPlainWindow(const Window& window) {
  return window.strides == Ints(window.rank(), 1) &&
         (window.autoPad == AutoPad::NotSet || window.autoPad == AutoPad::Valid);
}

Outcome blocksIntoDilation(const Node& conv, Patch& patch) {
  const std::vector<const Node*> chain = movesEndingAt(conv.input(0));
  if (chain.size() < 2 || conv.input(0).soleUser() == nullptr || !conv.output().shape()) return noMatch();
  std::optional<ConvParams> params = tryRead<ConvParams>(conv);
  if (!params || !hasPlainWindow(params->window)) return noMatch();
  for (size_t first = 0; first < chain.size(); ++first) {
    const Value& source = chain[first]->input(0);
    if (source.rank() != conv.input(0).rank()) continue;
    for (const Ints& perm : usualLayouts(*source.rank())) {
      const std::optional<Blocks> blocks = matchSpaceToBatch(Chain(chain).subspan(first), perm);
      const std::optional<End> end = blocks ? findBatchToSpace(conv, *blocks) : std::nullopt;
      if (!end) continue;
      Window& window = params->window;
      for (Ints* amounts : {&window.dilations, &window.padsBegin, &window.padsEnd}) {
        for (size_t axis = 0; axis < window.rank(); ++axis) {
          (*amounts)[axis] = checkedMul((*amounts)[axis], blocks->sizes[axis]);
        }
      }
      const Value& dilated = patch.add(Op::Conv, conv.inputsWith(0, addTranspose(patch, source, perm)), *params);
      patch.rewire(*end->value, addTranspose(patch, dilated, inverse(end->perm)));
      return patch.done();
    }
  }
  return noMatch();
}

/// A Slice that cuts off what a Conv computed from its padding, as after a BatchToSpace or in a causal layer.
Outcome cropIntoConv(const Node& slice, Patch& patch) {
  const Node* transpose = soleProducer(slice.input(0), Op::Transpose);
  const Node* conv = soleProducer(transpose != nullptr ? transpose->input(0) : slice.input(0), Op::Conv);
  if (conv == nullptr || !slice.input(0).shape()) return noMatch();
  const std::optional<SliceParams> crop = tryRead<SliceParams>(slice);
  std::optional<ConvParams> params = tryRead<ConvParams>(*conv);
  if (!crop || !params || !hasPlainWindow(params->window)) return noMatch();
  const Dims& shape = *slice.input(0).shape();
  const Ints perm = permOf(transpose).value_or(identityPerm(std::ssize(shape)));
  for (const SliceParams::Axis& part : crop->axes) {
    const SliceSpan span = part.resolve(shape[part.axis]);
    const std::optional<int64_t> front = span.start.constant();
    const std::optional<int64_t> back = (shape[part.axis] - span.start - span.count).constant();
    if (span.step != 1 || !front || !back || span.count == 0) return noMatch();
    if (*front == 0 && *back == 0) continue;
    const int64_t axis = perm[part.axis] - 2;
    if (axis < 0 || *front > params->window.padsBegin[axis] || *back > params->window.padsEnd[axis]) return noMatch();
    params->window.padsBegin[axis] -= *front;
    params->window.padsEnd[axis] -= *back;
  }
  return patch.replace(slice, addTranspose(patch, patch.add(Op::Conv, conv->inputs(), *params), perm));
}

/// A pool with a kernel of one element only picks every few elements, which a pointwise Conv's stride does too.
Outcome subsamplingIntoStride(const Node& conv, Patch& patch) {
  const Node* pool = conv.input(0).producer();
  if (pool == nullptr || (!pool->is(Op::AveragePool) && !pool->is(Op::MaxPool))) return noMatch();
  const std::optional<PoolParams> picks = tryRead<PoolParams>(*pool);
  std::optional<ConvParams> params = tryRead<ConvParams>(conv);
  if (!picks || !params || conv.input(0).soleUser() == nullptr || pool->usesOutput(1)) return noMatch();
  const Window pointwise = Window::ofKernel(Ints(params->window.rank(), 1));
  Window window = picks->window;
  window.strides = pointwise.strides;
  if (params->window != pointwise || window != pointwise) return noMatch();
  params->window.strides = picks->window.strides;
  return patch.replace(conv, *params, conv.inputsWith(0, pool->input(0)));
}

}  // namespace
}  // namespace layout

Pass convWindowsPass() {
  return {.name = "conv-windows",
          .description =
              "Turns SpaceToBatch chains into a Conv's dilation, subsampling into its stride, and crops into "
              "less padding.",
          .rules = {{"space-to-batch", {Op::Conv}, layout::blocksIntoDilation},
                    {"subsampling-into-stride", {Op::Conv}, layout::subsamplingIntoStride},
                    {"crop-into-conv", {Op::Slice}, layout::cropIntoConv}}};
}

}  // namespace onnxfold
