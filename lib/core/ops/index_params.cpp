#include "core/ops/index_params.h"

#include "core/ops/attribute_choice.h"
#include "core/ops/rule_support.h"

namespace onnxfold {

std::optional<EyeParams> EyeParams::read(const OpView& view) {
  return EyeParams{readElementType(view, "dtype", view.input(0).type), view.attributes().getInt("k", 0)};
}

std::optional<TileParams> TileParams::read(const OpView& view) {
  const std::optional<int64_t> rank = view.input(0).rank();
  if (!rank || !view.constant(1)) return std::nullopt;
  Ints repeats = view.constant(1)->toInts();
  if (view.opset() < 6) {
    if (!view.constant(2)) return std::nullopt;
    repeats.assign(*rank, 1);
    repeats[checkedAxis(view.constant(2)->intAt(0), *rank)] = view.constant(1)->intAt(0);
  }
  require(std::ssize(repeats) == *rank, "the repeats ", repeats, " do not fit rank ", *rank);
  for (const int64_t count : repeats) require(count >= 0, "a repeat count is negative: ", count);
  return TileParams{std::move(repeats)};
}

std::optional<TriluParams> TriluParams::read(const OpView& view) {
  return TriluParams{view.attributes().getFlag("upper", true)};
}

std::optional<ReverseSequenceParams> ReverseSequenceParams::read(const OpView& view) {
  const int64_t batch = view.attributes().getInt("batch_axis", 1), time = view.attributes().getInt("time_axis", 0);
  require((batch == 0 && time == 1) || (batch == 1 && time == 0), "batch_axis and time_axis must be 0 and 1");
  return ReverseSequenceParams{batch == 0};
}

std::optional<GatherNdParams> GatherNdParams::read(const OpView& view) {
  return GatherNdParams{view.attributes().getInt("batch_dims", 0)};
}

void requireBatchesFit(int64_t ofData, int64_t ofIndices) {
  require(ofData > 0 ? ofIndices % ofData == 0 : ofIndices == 0, "the batch sizes of the inputs do not fit: ", ofData,
          " and ", ofIndices);
}

std::optional<ScatterParams> ScatterParams::read(const OpView& view) {
  constexpr Op kReductions[] = {Op::Identity, Op::Add, Op::Mul, Op::Max, Op::Min, Op::Mean};
  return ScatterParams{kReductions[readChoice(view, "reduction", {"none", "add", "mul", "max", "min", "mean"})]};
}

std::optional<TensorScatterParams> TensorScatterParams::read(const OpView& view) {
  const std::optional<int64_t> axis = readInputAxis(view, "axis", -2);
  if (!axis) return std::nullopt;
  return TensorScatterParams{*axis, readChoice(view, "mode", {"linear", "circular"}) == 1};
}

std::optional<OptionalAxisParams> OptionalAxisParams::read(const OpView& view) {
  OptionalAxisParams params{std::nullopt, view.attributes().getFlag("sorted", true)};
  if (!view.attributes().has("axis")) return params;
  params.axis = readInputAxis(view, "axis", 0);
  if (!params.axis) return std::nullopt;
  return params;
}

std::optional<OneHotParams> OneHotParams::read(const OpView& view) {
  const std::optional<int64_t> rank = view.input(0).rank();
  if (!rank) return std::nullopt;
  return OneHotParams{checkedAxis(view.attributes().getInt("axis", -1), *rank + 1), view.opset() >= 11};
}

std::optional<TopKParams> TopKParams::read(const OpView& view) {
  const std::optional<int64_t> axis = readInputAxis(view, "axis", -1);
  const std::optional<Ints> count = view.opset() < 10 ? Ints{view.attributes().getInt("k")} : view.input(1).ints();
  if (!axis || !count) return std::nullopt;
  require(count->size() == 1 && count->front() >= 0, "K must be one number that is not negative");
  return TopKParams{*axis, count->front(), view.attributes().getFlag("largest", true)};
}

}  // namespace onnxfold
