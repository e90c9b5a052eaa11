#include "passes/lower/respell.h"

#include <algorithm>
#include <cmath>

#include "core/ops/index_params.h"
#include "core/ops/nn_params.h"
#include "core/ops/op_info.h"
#include "core/ops/rule_support.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/convert.h"

namespace onnxfold::lower {
namespace {

/// Edits a copy of the node until the other opset reads it as the node's own does.
class Respelling {
 public:
  Respelling(const Node& node, int opset, const Schemas& schemas)
      : draft{node.op(), opset, node.inputs(), node.attributes(), {}, node.outputCount()},
        node_(node),
        schemas_(schemas) {
    if (schemas.revisionOf(node.type(), node.opset()) == schemas.revisionOf(node.type(), opset)) return;
    adapt();
    if (opset < kNegativeAxesOpset) countAxesFromFront();
    dropIdleAttributes();
  }

  bool isUnchanged() const {
    return draft.op == node_.op() && draft.constants.empty() && draft.inputs == node_.inputs() &&
           draft.outputs == node_.outputCount() && draft.attributes == node_.attributes();
  }

  NodeDraft draft;

 private:
  static constexpr int kNegativeAxesOpset = 11;

  bool crosses(int opset) const { return (node_.opset() < opset) != (draft.opset < opset); }
  bool crosses(Feature feature) const { return crosses(firstOpset(node_.op(), feature)); }
  bool dropsBelow(int opset) const { return crosses(opset) && draft.opset < opset; }
  void refuseIf(bool condition, std::string_view what) const {
    if (condition) unsupported(node_.type(), " of opset ", draft.opset, " has no ", what);
  }

  template <class Params>
  void write(const Params& params) {
    draft = {draft.op, draft.opset, {&node_.input(0)}, {}, {}, draft.outputs};
    params.write(draft);
  }

  /// Between an attribute and input 1. It needs no rank, as reading the parameters would.
  void moveList(std::string_view name) {
    if (!crosses(Feature::ComputedParams)) return;
    if (draft.opset > node_.opset()) {
      if (node_.attributes().has(name)) draft.setConstant(1, Tensor::list(node_.attributes().getInts(name)));
      return draft.attributes.erase(name);
    }
    const std::optional<Ints> list = node_.hasInput(1) ? node_.input(1).facts().ints() : Ints();
    refuseIf(!list, cat(name, " that are computed at run time"));
    if (!list->empty()) draft.attributes.setInts(name, *list);
    draft.inputs.resize(1);
  }

  /// Between an attribute and an input of one element.
  void moveNumber(std::string_view name, size_t input, const Shape& shape, int64_t oldDefault, int64_t newDefault) {
    if (draft.opset > node_.opset()) {
      draft.setConstant(input, Tensor::filled(ElementType::Int64, shape,
                                              static_cast<double>(node_.attributes().getInt(name, oldDefault))));
      return draft.attributes.erase(name);
    }
    const std::optional<Ints> number = node_.hasInput(input) ? node_.input(input).facts().ints() : Ints{newDefault};
    refuseIf(!number || number->size() != 1, cat(name, " that is computed at run time"));
    draft.attributes.setInt(name, number->front());
    draft.inputs.resize(std::min(draft.inputs.size(), input));
  }

  void keepOnlyOutputs(size_t count) {
    for (size_t i = count; i < node_.outputCount(); ++i) refuseIf(node_.usesOutput(i), cat("such output ", i));
    draft.outputs = std::min(count, node_.outputCount());
  }

  void adaptSplit() {
    if (dropsBelow(18) && node_.attributes().has("num_outputs")) {
      const auto params = read<SplitParams>(node_);
      if (std::ranges::count(params.sizes, params.sizes[0]) != std::ssize(params.sizes)) return write(params);
      draft.attributes.erase("num_outputs");
    }
    moveList("split");
    if (draft.opset >= 18 && !node_.hasInput(1) && draft.constants.empty())
      draft.attributes.setInt("num_outputs", static_cast<int64_t>(node_.outputCount()));
  }

  void adaptSlice() {
    if (crosses(Feature::ComputedParams)) return write(read<SliceParams>(node_));
    const std::optional<Ints> axes =
        dropsBelow(kNegativeAxesOpset) && node_.hasInput(3) ? node_.input(3).facts().ints() : Ints();
    refuseIf(!axes, "axes that may be negative");
    if (axes->empty() || std::ranges::min(*axes) >= 0) return;
    refuseIf(!node_.input(0).rank(), "negative axis");
    const Ints front = checkedAxes(*axes, *node_.input(0).rank());
    draft.setConstant(3, Tensor::ofInts(node_.input(3).type(), {std::ssize(front)}, front));
  }

  void adaptPad() {
    if (node_.attributes().getString("mode", "") == "wrap") requireFeature(draft, Feature::WrapMode);
    if (!crosses(Feature::ComputedParams) && !(dropsBelow(18) && node_.hasInput(3))) return;
    const auto params = read<PadParams>(node_);
    const Value* computed = params.value ? nullptr : node_.inputIf(2);
    const double fill = params.value && isRealType(params.value.type()) ? params.value.doubleAt(0) : 0;
    refuseIf(draft.opset < 11 && !std::isnan(fill) && roundTo(ElementType::Float, fill) != fill,
             "fill value beyond a float's");
    draft = {draft.op, draft.opset, {&node_.input(0), nullptr, computed}};
    params.write(draft);
  }

  void adaptResize() {
    if (node_.is(Op::Upsample) && draft.opset >= 10) draft.op = Op::Resize;
    if (node_.is(Op::Resize) && draft.opset < 10) draft.op = Op::Upsample;
    const std::string coordinates = node_.attributes().getString("coordinate_transformation_mode", "");
    refuseIf((coordinates == "half_pixel_symmetric" && draft.opset < 19) ||
                 (coordinates == "tf_half_pixel_for_nn" && crosses(13)),
             coordinates);
    const auto params = tryRead<ResizeParams>(node_);
    if (crosses(11) || crosses(9) || (dropsBelow(18) && node_.attributes().has("axes"))) {
      if (params || !(node_.is(Op::Upsample) || node_.attributes().getString("mode", "") == "linear") ||
          node_.opset() < 9 || node_.opset() > 10 || draft.opset < 11)
        return write(withRoundingOfOpset(read<ResizeParams>(node_)));
      draft.inputs = {&node_.input(0), nullptr, &node_.input(1)};
      draft.attributes.setString("coordinate_transformation_mode", "asymmetric").setString("nearest_mode", "floor");
    }
    if (draft.op == Op::Upsample && node_.is(Op::Resize))
      refuseIf(!params || std::ranges::min(params->scales) < 1, "way to shrink");
    // Opsets 11 and 12 mark an input that is left out by an empty tensor.
    for (size_t i = 1; i <= 2 && draft.opset >= 11; ++i) {
      const bool isGiven = i < draft.inputs.size() && draft.inputs[i] != nullptr;
      if (draft.opset < 13 && !isGiven) draft.setConstant(i, Tensor::filled(ElementType::Float, {0}, 0));
      if (draft.opset >= 13 && crosses(13) && isGiven && draft.inputs[i]->facts().dim(0) == Dim(0))
        draft.inputs[i] = nullptr;
    }
  }

  /// Before opset 11, nearest rounds down along an axis that grows, and up along one that shrinks.
  ResizeParams withRoundingOfOpset(ResizeParams params) const {
    using enum ResizeParams::Rounding;
    const bool shrinks = std::ranges::any_of(params.scales, [](float scale) { return scale < 1; }),
               grows = std::ranges::any_of(params.scales, [](float scale) { return scale > 1; });
    refuseIf(shrinks && draft.op == Op::Upsample, "way to shrink");
    const auto same = shrinks ? Ceil : Floor;
    if (params.mode == ResizeParams::Mode::Nearest && crosses(11) && !(shrinks && grows)) {
      if (params.rounding == (draft.opset < 11 ? same : Simple)) params.rounding = draft.opset < 11 ? Simple : same;
    }
    refuseIf(draft.opset < 11 && (params.antialias || params.excludeOutside), "such filter");
    return params;
  }

  void adaptBatchNorm() {
    const auto params = read<BatchNormParams>(node_);
    refuseIf(params.training && (crosses(14) || crosses(7)), "such training mode");
    if (!params.training) keepOnlyOutputs(1);
    draft.attributes.erase("is_test");
  }

  void adaptDropout() {
    if (!crosses(7) && !crosses(10) && !crosses(12)) return;
    refuseIf(!read<DropoutParams>(node_).isIdle(), "training mode");
    keepOnlyOutputs(1);
    draft = {Op::Identity, draft.opset, {&node_.input(0)}};
  }

  void adaptScatter() {
    if (!node_.is(Op::ScatterND)) draft.op = draft.opset < 11 ? Op::Scatter : Op::ScatterElements;
    const Op reduction = read<ScatterParams>(node_).reduction;
    refuseIf((reduction == Op::Mean && draft.opset < 29) ||
                 ((reduction == Op::Max || reduction == Op::Min) && draft.opset < 18),
             "such reduction");
    if (dropsBelow(kNegativeAxesOpset)) refuseIf(node_.input(1).facts().range.low < 0, "negative indices");
  }

  void adaptGather() {
    const Tensor* indices = dropsBelow(kNegativeAxesOpset) ? node_.constantInput(1) : nullptr;
    Ints picks = indices != nullptr ? indices->toInts() : Ints();
    if (std::ranges::none_of(picks, [](int64_t pick) { return pick < 0; })) return;
    const auto size = node_.input(0).facts().dim(read<AxisParams>(node_).axis).value_or(Dim::fresh()).constant();
    refuseIf(!size, "negative indices");
    for (int64_t& pick : picks) pick += pick < 0 ? *size : 0;
    draft.setConstant(1, Tensor::ofInts(indices->type(), indices->shape(), picks));
  }

  void adaptGridSample() {
    const std::string mode = node_.attributes().getString("mode", "nearest");
    if (!crosses(20)) return;
    refuseIf(draft.opset < 20 && node_.input(0).rank().value_or(4) != 4, "other rank than 4");
    if (mode != "nearest")
      draft.attributes.setString("mode", draft.opset < 20 ? "bi" + mode : mode.substr(mode.starts_with("bi") ? 2 : 0));
  }

  void adapt() {
    using enum Op;
    const Attributes& given = node_.attributes();
    for (const char* name : {"consumed_inputs", "broadcast", "output_sequence"}) draft.attributes.erase(name);
    if (hasTrait(node_, kReduction) && dropsBelow(firstOpset(node_.op(), Feature::ComputedParams)) &&
        node_.hasInput(1) && node_.input(1).facts().dim(0) != Dim(0))
      draft.attributes.erase("noop_with_empty_axes");
    if (hasTrait(node_, kReduction)) return moveList("axes");
    if (hasTrait(node_, kBroadcasts) && dropsBelow(firstOpset(node_.op(), Feature::NumpyBroadcast))) {
      for (const Value* input : node_.inputs())
        refuseIf(!sameShape(input->facts(), node_.output().facts()), "broadcasting");
    }
    switch (node_.op()) {
      case Squeeze:
      case Unsqueeze: return moveList("axes");
      case Split: return adaptSplit();
      case Pad: return adaptPad();
      case Resize:
      case Upsample: return adaptResize();
      case BatchNormalization: return adaptBatchNorm();
      case Dropout: return adaptDropout();
      case Scatter:
      case ScatterElements:
      case ScatterND: return adaptScatter();
      case Gather: return adaptGather();
      case GridSample: return adaptGridSample();
      case Slice: return adaptSlice();
      case Clip:
        // ONNX Runtime has no older kernel for them.
        refuseIf(dropsBelow(12) && node_.output().type() == ElementType::Double, "doubles");
        return crosses(11) ? write(read<ActivationParams>(node_)) : void();
      case Reshape: return crosses(Feature::ComputedParams) ? write(read<ReshapeParams>(node_)) : void();
      case Cast: return crosses(6) ? write(read<CastParams>(node_)) : void();
      case Concat: return crosses(4) ? read<AxisParams>(node_).write(draft) : void();
      case TopK:
        if (dropsBelow(11)) draft.attributes.erase("sorted");
        return crosses(10) ? moveNumber("k", 1, {1}, 0, 0) : void();
      case DFT: return crosses(20) ? moveNumber("axis", 2, {}, 1, -2) : void();
      case Softmax:
      case LogSoftmax:
      case Hardmax: return crosses(Feature::SingleAxis) ? adaptSoftmax() : void();
      case RoiAlign: {
        const std::string mode =
            given.getString("coordinate_transformation_mode", node_.opset() < 16 ? "output_half_pixel" : "half_pixel");
        if (!crosses(16)) return;
        refuseIf(draft.opset < 16 && mode == "half_pixel", "half-pixel coordinates");
        if (draft.opset >= 16) draft.attributes.setString("coordinate_transformation_mode", mode);
        return draft.opset < 16 ? draft.attributes.erase("coordinate_transformation_mode") : void();
      }
      case GroupNormalization: return refuseIf(crosses(Feature::PerChannel), "such scales");
      case QuantizeLinear:
      case DequantizeLinear: {
        if (!dropsBelow(firstOpset(node_.op(), Feature::PerChannel))) return;
        refuseIf(read<QuantizeParams>(node_).axis.has_value(), "scale for each channel");
        return draft.attributes.erase("axis");
      }
      case Gemm:
        return refuseIf(
            dropsBelow(29) && (node_.input(0).rank().value_or(2) != 2 || node_.input(1).rank().value_or(2) != 2),
            "other rank than 2");
      case HammingWindow: {
        if (!crosses(29)) return;
        refuseIf(draft.opset < 29, "such coefficients");
        draft.attributes.setFloat("alpha", 25.0F / 46).setFloat("beta", 21.0F / 46);
        return;
      }
      case PRelu: return refuseIf(crosses(Feature::NumpyBroadcast), "such broadcasting");
      case Tile: return refuseIf(crosses(Feature::ComputedParams), "such inputs");
      case Scan: return refuseIf(crosses(9), "such batch axis");
      case Mod:
        return refuseIf(dropsBelow(28) && isFloating(node_.output().type()) && !given.getFlag("fmod", false),
                        "floored remainder of floats");
      case OneHot:
        return refuseIf(dropsBelow(kNegativeAxesOpset) && node_.input(0).facts().range.low < 0,
                        "such negative indices");
      case Constant: return refuseIf(dropsBelow(12) && !given.has("value"), "such attribute");
      default: return;
    }
  }

  /// Below opset 13 it covers all axes from its own on.
  void adaptSoftmax() {
    const int64_t axis = node_.attributes().getInt("axis", node_.opset() < 13 ? 1 : -1);
    draft.attributes.setInt("axis", axis);
    if (axis == -1) return;
    const std::optional<Dims>& shape = node_.input(0).shape();
    refuseIf(!shape || !std::all_of(shape->begin() + checkedAxis(axis, std::ssize(*shape)) + 1, shape->end(),
                                    [](const Dim& size) { return size == 1; }),
             "such axis");
  }

  void countAxesFromFront() {
    const auto front = [&](int64_t axis) {
      const bool countsInOutput = node_.is(Op::Unsqueeze) || node_.is(Op::OneHot);
      const std::optional<int64_t> rank = countsInOutput ? node_.output().rank() : node_.input(0).rank();
      refuseIf(axis < 0 && !rank, "negative axis");
      return axis < 0 ? axis + *rank : axis;
    };
    for (Attribute& attribute : draft.attributes.all()) {
      if (auto* axis = std::get_if<int64_t>(&attribute.content); axis != nullptr && attribute.name == "axis")
        *axis = front(*axis);
      if (auto* axes = std::get_if<Ints>(&attribute.content); axes != nullptr && attribute.name == "axes")
        std::ranges::transform(*axes, axes->begin(), front);
    }
  }

  /// An attribute that the other opset lacks may go if it says what its absence would.
  void dropIdleAttributes() {
    const Attributes known =
        schemas_.attributesOf(draft.op != Op::Unknown ? opType(draft.op) : node_.type(), draft.opset);
    const Attributes defaults = schemas_.attributesOf(node_.type(), node_.opset());
    std::erase_if(draft.attributes.all(), [&](const Attribute& attribute) {
      if (known.has(attribute.name)) return false;
      const Attribute* fallback = defaults.find(attribute.name);
      const auto* list = std::get_if<Ints>(&attribute.content);
      const bool isIdle = (fallback != nullptr && fallback->content == attribute.content) ||
                          (attribute.name == "dilations" && list != nullptr && *list == Ints(list->size(), 1)) ||
                          (attribute.name == "saturate" && bitWidth(node_.output().type()) > 8);
      refuseIf(!isIdle, "attribute " + attribute.name);
      return true;
    });
  }

  const Node& node_;
  const Schemas& schemas_;
};

/// ONNX Runtime keeps some operators in opsets that are older than the standard's.
bool has(const Node& node, Op op, int opset, const Schemas& schemas) {
  return schemas.revisionOf(op != Op::Unknown ? opType(op) : node.type(), opset) != 0 &&
         (op == Op::Unknown || opset >= firstOpset(op));
}

}  // namespace

bool readsTheSame(const Node& node, int opset, const Schemas& schemas) {
  const int own = schemas.revisionOf(node.type(), node.opset());
  // Nothing is known against an operator that no opset has.
  if (node.is(Op::Unknown) && own == 0) return true;
  if (!has(node, node.op(), opset, schemas)) return false;
  if (own == schemas.revisionOf(node.type(), opset)) return true;
  if (node.hasSubgraphs()) {
    const auto fits = [&](const Value* value) {
      return value == nullptr || value->facts().isTensor() ||
             opset >= firstOpset(node.op(),
                                 value->facts().kind == ValueKind::Sequence ? Feature::Sequences : Feature::Optionals);
    };
    // Below opset 11 both branches give the same shapes.
    for (size_t i = 0; node.is(Op::If) && opset < 11 && i < node.outputCount(); ++i) {
      if (contradict(node.subgraphs()[0]->outputs()[i]->facts(), node.subgraphs()[1]->outputs()[i]->facts()))
        return false;
    }
    Operands values = node.inputs();
    for (size_t i = 0; i < node.outputCount(); ++i) values.push_back(&node.output(i));
    return std::ranges::all_of(values, fits) && !(node.is(Op::Scan) && (node.opset() < 9) != (opset < 9));
  }
  try {
    if (!Respelling(node, opset, schemas).isUnchanged()) return false;
  } catch (const Error&) {
    return false;
  }
  const auto trial =
      Node::create(node.domain(), node.type(), opset, node.inputs(), node.attributes(), node.outputCount());
  if (node.outputCount() > 0) trial->output().facts() = node.output().facts();
  return schemas.objectionTo(*trial).empty();
}

const Node& respell(const Node& node, int opset, NodeFactory& factory, const Schemas& schemas) {
  const bool isRenamed =
      node.is(Op::Upsample) || node.is(Op::Resize) || node.is(Op::Scatter) || node.is(Op::ScatterElements);
  const auto requireOperator = [&](Op op) {
    if (op == Op::Unknown || node.hasSubgraphs() || !has(node, op, opset, schemas))
      unsupported("opset ", opset, " has no such ", node.type());
  };
  if (!isRenamed) requireOperator(node.op());
  NodeDraft draft = Respelling(node, opset, schemas).draft;
  requireOperator(draft.op);
  const Node& respelled = factory.addNode(std::move(draft));
  if (const std::string objection = schemas.objectionTo(respelled); !objection.empty())
    unsupported(node.type(), " of opset ", opset, ": ", objection);
  return respelled;
}

}  // namespace onnxfold::lower
