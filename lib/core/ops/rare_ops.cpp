#include "core/ops/families.h"
#include "core/ops/index_params.h"
#include "core/ops/math_params.h"
#include "core/ops/packed_params.h"
#include "core/ops/rule_support.h"
#include "core/ops/vision_params.h"

/// Rare operators that have no entry here get their shapes from ONNX's own inference.
namespace onnxfold {
namespace {

/// An input with one element, as a size.
Dim sizeInput(const OpView& view, size_t input) {
  const std::optional<Dims> elements = knownElements(view.input(input));
  return elements && elements->size() == 1 && provablyAtMost(1, elements->front()) ? elements->front() : Dim::fresh();
}

void inferRandom(const OpView& view, std::span<Facts> outputs) {
  const auto params = read<RandomParams>(view);
  setOutput(outputs, 0, params.type, view.has(0) ? view.input(0).shape : toDims(params.shape));
}

void inferMultinomial(const OpView& view, std::span<Facts> outputs) {
  const auto params = read<RandomParams>(view);
  setOutput(outputs, 0, params.type, Dims{shapeOfRank(view, 0, 2)[0], params.samples});
}

void inferBitCast(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, read<BitCastParams>(view).to, view.input(0).shape);
}

void inferPacked(const OpView& view, std::span<Facts> outputs) {
  const auto params = read<PackedParams>(view);
  setOutput(outputs, 0, params.type, toDims(params.shape));
}

void inferEyeLike(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, read<EyeParams>(view).type, shapeOfRank(view, 0, 2));
}

void inferOneHot(const OpView& view, std::span<Facts> outputs) {
  std::optional<Dims> shape = view.input(0).shape;
  if (shape) shape->insert(shape->begin() + read<OneHotParams>(view).axis, sizeInput(view, 1));
  setOutput(outputs, 0, view.input(2).type, std::move(shape));
}

void inferCompress(const OpView& view, std::span<Facts> outputs) {
  std::optional<Dims> shape;
  if (const auto params = tryRead<OptionalAxisParams>(view)) {
    shape = params->axis ? view.input(0).shape : Dims(1);
    (*shape)[params->axis.value_or(0)] = Dim::fresh();
  }
  setOutput(outputs, 0, view.input(0).type, std::move(shape));
}

void inferGridSample(const OpView& view, std::span<Facts> outputs) {
  const std::optional<int64_t> rank = view.input(0).rank() ? view.input(0).rank() : view.input(1).rank();
  if (!rank) return setOutput(outputs, 0, view.input(0).type, std::nullopt);
  require(*rank >= 2, "the input and the grid must have rank 2 or more");
  const Dims grid = shapeOfRank(view, 1, *rank);
  Dims shape = shapeOfRank(view, 0, *rank);
  std::copy(grid.begin() + 1, grid.end() - 1, shape.begin() + 2);
  setOutput(outputs, 0, view.input(0).type, std::move(shape));
}

void inferRegions(const OpView& view, std::span<Facts> outputs) {
  const auto params = read<RoiParams>(view);
  setOutput(outputs, 0, view.input(0).type,
            Dims{shapeOfRank(view, 1, 2)[0], shapeOfRank(view, 0, 4)[1], params.height, params.width});
}

void inferSuppression(const OpView& /*view*/, std::span<Facts> outputs) {
  setOutput(outputs, 0, ElementType::Int64, Dims{Dim::fresh(), 3});
}

void inferStft(const OpView& view, std::span<Facts> outputs) {
  const Facts& signal = view.input(0);
  const Dim steps = signal.dim(1).value_or(Dim::fresh());
  const Dim length = view.has(3) ? sizeInput(view, 3) : view.has(2) ? shapeOfRank(view, 2, 1)[0] : steps;
  const Dim hop = sizeInput(view, 1);
  const Dim frames = hop.isConstant() ? floorDiv(steps - length, hop) + 1 : Dim::fresh();
  const Dim bins = read<StftParams>(view).onesided ? floorDiv(length, 2) + 1 : length;
  setOutput(outputs, 0, signal.type, Dims{signal.dim(0).value_or(Dim::fresh()), frames, bins, 2});
}

void inferFlexAttention(const OpView& view, std::span<Facts> outputs) {
  Dims shape = shapeOfRank(view, 0, 4);
  shape[3] = shapeOfRank(view, 2, 4)[3];
  setOutput(outputs, 0, view.input(0).type, std::move(shape));
}

}  // namespace

void addRareOps(OpTable& table) {
  using enum Op;
  table.add({RandomNormal, RandomNormalLike, RandomUniform, RandomUniformLike, Bernoulli}, {inferRandom, kRandom});
  table.add(Multinomial, {inferMultinomial, kRandom});
  table.add(BitCast, {inferBitCast});
  table.add(DequantizePacked, {inferPacked});
  table.add(EyeLike, {inferEyeLike});
  table.add(OneHot, {inferOneHot, kDiscontinuous});
  table.add(Compress, {inferCompress, kMovesData});
  table.add(ReverseSequence, {likeFirstInput, kMovesData});
  table.add(TensorScatter, {likeFirstInput});
  table.add(GridSample, {inferGridSample});
  table.add({RoiAlign, MaxRoiPool}, {inferRegions});
  table.add(NonMaxSuppression, {inferSuppression});
  table.add(STFT, {inferStft});
  table.add(FlexAttention, {inferFlexAttention, kComposite});
}

}  // namespace onnxfold
