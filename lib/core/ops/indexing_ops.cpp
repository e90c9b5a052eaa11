// Operators that read, write or find elements by their indices.
#include "core/ops/elements.h"
#include "core/ops/families.h"
#include "core/ops/index_params.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

void gatherElements(const Facts& data, const Facts& indices, int64_t axis, Facts& output) {
  const auto picks = data.elements && indices.elements ? indices.ints() : std::nullopt;
  if (!picks) return;
  moveElements(data, output, [&](Ints& index) {
    int64_t offset = 0;
    for (int64_t i = 0; i < *indices.rank(); ++i) offset = offset * (*indices.shape)[i].value() + index[axis + i];
    const int64_t pick = (*picks)[offset];
    index.erase(index.begin() + axis, index.begin() + axis + *indices.rank());
    index.insert(index.begin() + axis, pick < 0 ? pick + (*data.shape)[axis].value() : pick);
  });
}

void inferGather(const OpView& view, std::span<Facts> outputs) {
  const Facts &data = view.input(0), &indices = view.input(1);
  outputs[0].type = data.type;
  require(isInteger(indices.type) || indices.type == ElementType::Undefined, "the indices must be integers");
  const auto params = tryRead<AxisParams>(view);
  if (!params || !data.shape || !indices.shape) return;
  Dims shape = *data.shape;
  shape.insert(shape.erase(shape.begin() + params->axis), indices.shape->begin(), indices.shape->end());
  outputs[0].shape = std::move(shape);
  gatherElements(data, indices, params->axis, outputs[0]);
}

void inferGatherElements(const OpView& view, std::span<Facts> outputs) {
  const Facts& data = view.input(0);
  tryRead<AxisParams>(view);
  setOutput(outputs, 0, data.type, data.shape ? shapeOfRank(view, 1, *data.rank()) : view.input(1).shape);
}

void inferGatherND(const OpView& view, std::span<Facts> outputs) {
  const Facts &data = view.input(0), &indices = view.input(1);
  outputs[0].type = data.type;
  requireMinimumRank(view, 1, 1);
  const auto depth = indices.dim(-1);
  if (!data.shape || !depth || !depth->isConstant()) return;
  const int64_t batch = view.attributes().getInt("batch_dims", 0);
  require(batch >= 0 && batch < std::min(*data.rank(), *indices.rank()), "batch_dims is ", batch,
          ", but must be below both inputs' ranks");
  require(depth->value() <= *data.rank() - batch, "an index has ", depth->value(), " entries, which is too many");
  const Dim ofData = product({data.shape->begin(), data.shape->begin() + batch});
  const Dim ofIndices = product({indices.shape->begin(), indices.shape->begin() + batch});
  if (ofData.isConstant() && ofIndices.isConstant()) requireBatchesFit(ofData.value(), ofIndices.value());
  Dims shape(indices.shape->begin(), indices.shape->end() - 1);
  shape.insert(shape.end(), data.shape->begin() + batch + depth->value(), data.shape->end());
  outputs[0].shape = std::move(shape);
}

void inferScatter(const OpView& view, std::span<Facts> outputs) {
  requireSameType(view, 0, 2);
  if (view.op() != Op::ScatterND) tryRead<AxisParams>(view);
  likeFirstInput(view, outputs);
}

Dim topCount(const OpView& view) {
  if (view.opset() < 10) return view.attributes().getInt("k");
  const auto given = elementsOrFresh(view.input(1));
  require(!given || given->size() == 1, "k must have one element");
  return given ? given->front() : Dim::fresh();
}

void inferTopK(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const Dim count = topCount(view);
  std::optional<Dims> shape = input.shape;
  if (shape) {
    Dim& size = (*shape)[checkedAxis(view.attributes().getInt("axis", -1), *input.rank())];
    if (provablyAtMost(count, -1) || provablyAtMost(size + 1, count)) {
      badInput("k is ", count.toString(), ", but the axis has ", size.toString(), " elements");
    }
    size = count;
  }
  setOutput(outputs, 0, input.type, shape);
  setOutput(outputs, 1, ElementType::Int64, shape);
  if (outputs.size() > 1) outputs[1].range.low = 0;
}

void inferNonZero(const OpView& view, std::span<Facts> outputs) {
  // For a scalar, the spec gives no row and ONNX Runtime one.
  const int64_t rank = view.input(0).rank().value_or(0);
  setOutput(outputs, 0, ElementType::Int64, Dims{rank > 0 ? rank : Dim::fresh(), Dim::fresh()});
  outputs[0].range.low = 0;
}

}  // namespace

void addIndexingOps(OpTable& table) {
  using enum Op;
  table.add(Gather, {inferGather, kMovesData | kFloat16Safe, noFlops, gatherAxes});
  table.add(GatherElements, {inferGatherElements, kMovesData | kFloat16Safe, noFlops});
  table.add(GatherND, {inferGatherND, kMovesData | kFloat16Safe, noFlops});
  table.add(Scatter, {inferScatter, 0, noFlops});
  table.add({ScatterElements, ScatterND}, {inferScatter, kFloat16Safe, noFlops});
  table.add(TopK, {inferTopK, kMovesData | kSeveralOutputs | kBreaksTies, flopsPerInput});
  table.add(NonZero, {inferNonZero, kDiscontinuous, noFlops});
  table.add(Unique, {.traits = kDiscontinuous});
}

}  // namespace onnxfold
