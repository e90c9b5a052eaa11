#include <algorithm>

#include "core/ops/index_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"

/// Operators that rearrange elements in a pattern that the shapes and parameters fix.
namespace onnxfold::reference {
namespace {

void transpose(Call& call) { call.give(permute(call.input(0), call.params<TransposeParams>().perm)); }

void concat(Call& call) { call.give(concatenate(call.tensors(), call.params<AxisParams>().axis)); }

void split(Call& call) {
  const auto params = call.params<SplitParams>();
  const std::vector<Tensor> parts = splitAlong(call.input(0), params.axis, toNumbers(params.sizes).value_or(Ints()));
  call.giveAll({parts.begin(), parts.end()});
}

void broadcastTo(Call& call) {
  const Tensor& x = call.input(0);
  call.give(expand(x, broadcastShape(x.shape(), call.inputOfRank(1, 1).toInts())));
}

void tile(Call& call) {
  const Tensor& x = call.input(0);
  const Ints repeats = call.params<TileParams>().repeats;
  Tensor result = x;
  for (int64_t axis = x.rank(); axis-- > 0;) {
    if (repeats[axis] == 1) continue;
    const Shape shape = withDim(result.shape(), axis, checkedMul(x.dim(axis), repeats[axis]));
    const Lanes lanes(result.shape(), axis, x.rank());
    result = stridedCopy(result, {lanes.outer, repeats[axis], lanes.length}, {lanes.length, 0, 1}).reshaped(shape);
  }
  call.give(result);
}

void slice(Call& call) {
  const Tensor& x = call.input(0);
  Shape shape = x.shape();
  Ints strides = stridesOf(shape);
  int64_t offset = 0;
  for (const SliceParams::Axis& cut : call.params<SliceParams>().axes) {
    require(cut.step != 0, "a step is 0");
    const int64_t axis = normalizeAxis(cut.axis, x.rank()), size = shape[axis];
    if (size == 0) continue;
    const auto fromFront = [=](const Dim& bound) { return bound.value() < 0 ? bound.value() + size : bound.value(); };
    const int64_t back = cut.step < 0 ? 1 : 0, step = std::clamp(cut.step, -size, size);
    const int64_t start = std::clamp<int64_t>(fromFront(cut.start), 0, size - back);
    const int64_t end = std::clamp(fromFront(cut.end), -back, size - back);
    shape[axis] = ceilDiv(std::max<int64_t>(step < 0 ? start - end : end - start, 0), std::abs(step));
    offset += start * strides[axis];
    strides[axis] *= step;
  }
  call.give(stridedCopy(x, std::move(shape), strides, offset));
}

/// Where place `index` of an axis of `size` elements comes from; -1 for the fill value.
int64_t padSource(PadMode mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (mode == PadMode::Constant) return -1;
  require(size > 0, "an empty axis can only be padded with a constant");
  if (mode == PadMode::Edge || size == 1) return index < 0 ? 0 : size - 1;
  const int64_t period = mode == PadMode::Wrap ? size : 2 * (size - 1);
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase;
}

/// Negative amounts crop first: what they cut off is neither reflected nor wrapped around.
Tensor padAxis(const Tensor& x, int64_t axis, const PadParams& params) {
  const int64_t begin = params.begin[axis].value(), end = params.end[axis].value();
  if (begin == 0 && end == 0) return x;
  const int64_t size = checkedAdd(checkedAdd(x.dim(axis), begin), end);
  require(size >= 0, "axis ", axis, " of the shape ", x.shape(), " is too short for the amounts ", begin, " and ", end);
  const int64_t cropped = checkedMul(std::min<int64_t>(begin, 0), -1);
  const int64_t kept = checkedAdd(x.dim(axis) - cropped, std::min<int64_t>(end, 0));
  const Integers sources = Integers::filled({size});
  for (int64_t i = 0; i < size; ++i) {
    const int64_t source = padSource(params.mode, i - std::max<int64_t>(begin, 0), kept);
    sources[i] = source < 0 ? -1 : source + cropped;
  }
  return takeAlong(x, axis, sources, params.mode == PadMode::Constant ? params.value : Tensor());
}

void pad(Call& call) {
  auto params = call.params<PadParams>();
  Tensor x = call.input(0);
  require(std::ssize(params.begin) == x.rank(), "the amounts do not fit the shape ", x.shape());
  if (!params.value && params.mode == PadMode::Constant) params.value = call.has(2) ? call.scalar(2) : zeroOf(x.type());
  for (int64_t axis = x.rank(); axis-- > 0;) x = padAxis(x, axis, params);
  call.give(x);
}

void depthToSpace(Call& call) {
  const auto params = call.params<BlockParams>();
  const Tensor& x = call.inputOfRank(0, 4);
  const int64_t block = params.blockSize, n = x.dim(0), h = x.dim(2), w = x.dim(3);
  require(block > 0 && x.dim(1) % checkedMul(block, block) == 0, "the block size does not fit the shape ", x.shape());
  const int64_t c = x.dim(1) / (block * block);
  const Tensor moved = params.channelsFirst ? permute(x.reshaped({n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3})
                                            : permute(x.reshaped({n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2});
  call.give(moved.reshaped({n, c, checkedMul(h, block), checkedMul(w, block)}));
}

void spaceToDepth(Call& call) {
  const auto [block, channelsFirst] = call.params<BlockParams>();
  const Tensor& x = call.inputOfRank(0, 4);
  require(block > 0 && x.dim(2) % block == 0 && x.dim(3) % block == 0, "the block size does not fit the shape ",
          x.shape());
  const int64_t n = x.dim(0), c = x.dim(1), h = x.dim(2) / block, w = x.dim(3) / block;
  const Tensor moved =
      permute(x.reshaped({n, c, h, block, w, block}), channelsFirst ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4});
  call.give(moved.reshaped({n, checkedMul(c, checkedMul(block, block)), h, w}));
}

void trilu(Call& call) {
  const bool upper = call.params<TriluParams>().upper;
  const Tensor& x = call.input(0);
  requireMinimumRank(x, 2);
  if (x.size() == 0) return call.give(x);
  const int64_t diagonal = call.has(1) ? call.integer(1) : 0;
  const auto isKept = [=](int64_t row, int64_t column) {
    return upper ? column - row >= diagonal : column - row <= diagonal;
  };
  const Tensor kept =
      mapElements<int64_t>(ElementType::Bool, isKept, offsetsOf({x.dim(-2), 1}), offsetsOf({x.dim(-1)}));
  call.give(choose(kept, x, zeroOf(x.type())));
}

void reverseSequence(Call& call) {
  const bool batchFirst = call.params<ReverseSequenceParams>().batchFirst;
  const Tensor& x = call.input(0);
  const int64_t batch = x.dim(batchFirst ? 0 : 1), time = x.dim(batchFirst ? 1 : 0);
  const Integers lengths(call.inputOfShape(1, {batch}));
  const Ints strides = stridesOf(x.shape());
  const int64_t batchStep = batchFirst ? time : 1, timeStep = batchFirst ? 1 : batch;
  const Integers offsets = Integers::filled({batch, time});
  for (int64_t b = 0; b < batch; ++b) {
    require(lengths[b] >= 0 && lengths[b] <= time, "the length ", lengths[b], " does not fit ", time, " steps");
    for (int64_t t = 0; t < time; ++t) {
      const int64_t source = t < lengths[b] ? lengths[b] - 1 - t : t;
      offsets[b * batchStep + t * timeStep] = (b * batchStep + source * timeStep) * strides[1];
    }
  }
  call.give(takeRuns(x, x.shape(), offsets, strides[1]));
}

}  // namespace

void addMovementKernels(KernelTable& table) {
  table.add({Op::Transpose}, transpose);
  table.add({Op::Concat}, concat);
  table.add({Op::Split}, split);
  table.add({Op::Expand}, broadcastTo);
  table.add({Op::Tile}, tile);
  table.add({Op::Slice}, slice);
  table.add({Op::Pad}, pad);
  table.add({Op::DepthToSpace}, depthToSpace);
  table.add({Op::SpaceToDepth}, spaceToDepth);
  table.add({Op::Trilu}, trilu);
  table.add({Op::ReverseSequence}, reverseSequence);
}

}  // namespace onnxfold::reference
