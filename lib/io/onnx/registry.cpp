#include "io/onnx/registry.h"

#include <onnx/defs/shape_inference.h>

#include <mutex>

namespace onnxfold {
namespace {

using onnx::AttributeProto;
using onnx::InferenceContext;
using onnx::OpSchema;

constexpr const char* kOrigin = "ONNX Runtime";
/// The opset that the bodies are written in.
constexpr int kBodyOpset = 23;

const std::vector<std::string>& floats() { return OpSchema::all_float_types_ir4(); }

OpSchema named(const char* name, int since = 1) {
  OpSchema schema(name, kOrigin, 0);
  schema.SetDomain("").SinceVersion(since);
  return schema;
}

void add(OpSchema schema) { onnx::RegisterSchema(std::move(schema), 0, true, true); }

/// From X to a Y of the same type and shape.
OpSchema unary(const char* name, const char* body, const std::vector<std::string>& types = floats()) {
  return named(name)
      .Input(0, "X", "", "T")
      .Output(0, "Y", "", "T")
      .TypeConstraint("T", types, "")
      .TypeAndShapeInferenceFunction(onnx::propagateShapeAndTypeFromFirstInput)
      .FunctionBody(body, kBodyOpset);
}

void inferNormalization(InferenceContext& context) {
  onnx::propagateElemTypeFromInputToOutput(context, 1, 0);
  if (onnx::hasInputShape(context, 0)) onnx::propagateShapeFromInputToOutput(context, 0, 0);
  const auto stashType = static_cast<int32_t>(onnx::getAttribute(context, "stash_type", onnx::TensorProto::FLOAT));
  for (size_t i = 1; i < context.getNumOutputs(); ++i) onnx::updateOutputElemType(context, i, stashType);
}

OpSchema normalization(const char* name, const char* body) {
  return named(name)
      .Input(0, "X", "", "T")
      .Input(1, "Scale", "", "V")
      .Output(0, "Y", "", "V")
      .Attr("axis", "", AttributeProto::INT, int64_t{-1})
      .Attr("epsilon", "", AttributeProto::FLOAT, 1e-5F)
      .Attr("stash_type", "", AttributeProto::INT, int64_t{onnx::TensorProto::FLOAT})
      .AllowUncheckedAttributes()
      .TypeConstraint("T", floats(), "")
      .TypeConstraint("U", floats(), "")
      .TypeConstraint("V", floats(), "")
      .TypeAndShapeInferenceFunction(inferNormalization)
      .FunctionBody(body, kBodyOpset);
}

void addNormalizations() {
  add(normalization("LayerNormalization", R"({
        Z, Mean, InvStdDev = LayerNormalization<axis: int = @axis, epsilon: float = @epsilon,
                                                stash_type: int = @stash_type>(X, Scale, B)
        Y = CastLike(Z, Scale) })")
          .Input(2, "B", "", "V", OpSchema::Optional)
          .Output(1, "Mean", "", "U", OpSchema::Optional)
          .Output(2, "InvStdDev", "", "U", OpSchema::Optional));
  // The mean of the squares is the variance plus the square of the mean.
  add(normalization("SimplifiedLayerNormalization", R"({
        Y = RMSNormalization<axis: int = @axis, epsilon: float = @epsilon, stash_type: int = @stash_type>(X, Scale)
        Centered, Mean, InvStdDev = LayerNormalization<axis: int = @axis, epsilon: float = @epsilon,
                                                       stash_type: int = @stash_type>(X, Scale)
        StdDev = Reciprocal(InvStdDev)
        Variance = Mul(StdDev, StdDev)
        MeanSquared = Mul(Mean, Mean)
        MeanSquare = Add(Variance, MeanSquared)
        Root = Sqrt(MeanSquare)
        InvRoot = Reciprocal(Root) })")
          .Output(1, "InvRoot", "", "U", OpSchema::Optional));
  add(unary("MeanVarianceNormalization", R"({
        Across = Constant<value_int: int = @across_channels>()
        IsAcross = Cast<to = 9>(Across)
        Normalizes = Constant<value_int: int = @normalize_variance>()
        IsNormalized = Cast<to = 9>(Normalizes)
        Pixels = Constant<value_ints = [0, 2, 3]>()
        ChannelMean = ReduceMean(X, Pixels)
        WholeMean = ReduceMean(X)
        Mean = Where(IsAcross, WholeMean, ChannelMean)
        Centered = Sub(X, Mean)
        Squares = Mul(Centered, Centered)
        ChannelVariance = ReduceMean(Squares, Pixels)
        WholeVariance = ReduceMean(Squares)
        Variance = Where(IsAcross, WholeVariance, ChannelVariance)
        StdDev = Sqrt(Variance)
        Normalized = Div(Centered, StdDev)
        Y = Where(IsNormalized, Normalized, Centered) })")
          .Attr("across_channels", "", AttributeProto::INT, int64_t{0})
          .Attr("normalize_variance", "", AttributeProto::INT, int64_t{1}));
}

/// An experimental operator of early ONNX. ONNX Runtime takes it up to opset 9.
void addExperimental(const OpSchema& schema) {
  add(schema);
  add(named(schema.Name().c_str(), 10).Deprecate());
}

/// `nodes` make Y of X, Alpha and Beta.
OpSchema withTwoConstants(const char* name, const std::string& nodes) {
  const std::string body = R"({
      A = Constant<value_float: float = @alpha>()
      B = Constant<value_float: float = @beta>()
      Alpha = CastLike(A, X)
      Beta = CastLike(B, X) )" +
                           nodes + " }";
  return unary(name, body.c_str())
      .Attr("alpha", "", AttributeProto::FLOAT, 1.0F)
      .Attr("beta", "", AttributeProto::FLOAT, 0.0F);
}

void addScalings() {
  addExperimental(withTwoConstants("Affine", "Scaled = Mul(X, Alpha)  Y = Add(Scaled, Beta)"));
  addExperimental(withTwoConstants("ScaledTanh", "In = Mul(X, Beta)  Out = Tanh(In)  Y = Mul(Out, Alpha)"));
  addExperimental(withTwoConstants("ParametricSoftplus", "In = Mul(X, Beta)  Out = Softplus(In)  Y = Mul(Out, Alpha)"));
  addExperimental(unary("Scale", R"({
        S = Constant<value_float: float = @scale>()
        Factor = CastLike(S, X)
        Y = Mul(X, Factor) })")
                      .Attr("scale", "", AttributeProto::FLOAT, 1.0F));
  addExperimental(unary("ImageScaler", R"({
        S = Constant<value_float: float = @scale>()
        B = Constant<value_floats: floats = @bias>()
        Pixels = Constant<value_ints = [1, 2]>()
        Factor = CastLike(S, X)
        Biases = CastLike(B, X)
        Bias = Unsqueeze(Biases, Pixels)
        Scaled = Mul(X, Factor)
        Y = Add(Scaled, Bias) })")
                      .Attr("scale", "", AttributeProto::FLOAT, 1.0F)
                      .Attr("bias", "", AttributeProto::FLOATS, std::vector<float>{0}));
  add(unary("ThresholdedRelu", "{ Y = ThresholdedRelu<alpha: float = @alpha>(X) }")
          .Attr("alpha", "", AttributeProto::FLOAT, 1.0F));
}

void inferTypeAndRank(InferenceContext& context) {
  onnx::propagateElemTypeFromInputToOutput(context, 0, 0);
  if (!onnx::hasInputShape(context, 0)) return;
  onnx::TensorShapeProto& shape = *onnx::getOutputShape(context, 0);
  while (shape.dim_size() < onnx::getInputShape(context, 0).dim_size()) shape.add_dim();
}

void addCopies() {
  for (const char* name : {"MemcpyFromHost", "MemcpyToHost"})
    add(unary(name, "{ Y = Identity(X) }", OpSchema::all_tensor_types_ir9()));
  addExperimental(unary("DynamicSlice", "{ Y = Slice(X, Starts, Ends, Axes) }", OpSchema::all_tensor_types())
                      .Input(1, "Starts", "", "I")
                      .Input(2, "Ends", "", "I")
                      .Input(3, "Axes", "", "I", OpSchema::Optional)
                      .TypeConstraint("I", {"tensor(int32)", "tensor(int64)"}, "")
                      .TypeAndShapeInferenceFunction(inferTypeAndRank));
  // The border is left, top, right and bottom. A height and a width in `scale` take the place of the last two.
  addExperimental(unary("Crop", R"({
        Border = Constant<value_ints: ints = @border>()
        Size = Constant<value_ints: ints = @scale>()
        TopLeft = Constant<value_ints = [1, 0]>()
        BottomRight = Constant<value_ints = [3, 2]>()
        Axes = Constant<value_ints = [2, 3]>()
        Zero = Constant<value_int = 0>()
        Starts = Gather(Border, TopLeft)
        Margins = Gather(Border, BottomRight)
        Whole = Shape<start = 2>(X)
        ByBorder = Sub(Whole, Margins)
        BySize = Add(Starts, Size)
        HasNoSize = Less(Size, Zero)
        Ends = Where(HasNoSize, ByBorder, BySize)
        Y = Slice(X, Starts, Ends, Axes) })")
                      .Attr("border", "", AttributeProto::INTS)
                      .Attr("scale", "", AttributeProto::INTS, std::vector<int64_t>{-1, -1})
                      .TypeAndShapeInferenceFunction(inferTypeAndRank));
}

/// Only TensorRT can run these. `outputs` are types, where T is that of the inputs.
void addTensorRtPlugin(const char* name, const std::vector<std::string>& outputs = {"T"}) {
  OpSchema schema = named(name);
  schema.Input(0, "X", "", "T", OpSchema::Variadic).TypeConstraint("T", floats(), "").AllowUncheckedAttributes();
  for (int i = 0; i < std::ssize(outputs); ++i) schema.Output(i, "Y" + std::to_string(i), "", outputs[i]);
  add(schema.TypeAndShapeInferenceFunction([outputs](InferenceContext& context) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == "T") onnx::propagateElemTypeFromInputToOutput(context, 0, i);
    }
  }));
}

}  // namespace

void fillRegistry() {
  static std::once_flag once;
  std::call_once(once, [] {
    onnx::OpSchemaRegistry::Schema("Identity");
    addNormalizations();
    addScalings();
    addCopies();
    addTensorRtPlugin("EfficientNMS_TRT", {"tensor(int32)", "T", "T", "tensor(int32)"});
    for (const char* name : {"DisentangledAttention_TRT", "MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT"})
      addTensorRtPlugin(name);
  });
}

const OpSchema* findSchema(std::string_view type, int opset, std::string_view domain) {
  fillRegistry();
  return onnx::OpSchemaRegistry::Schema(std::string(type), opset, std::string(domain));
}

bool isOfOnnxRuntime(const OpSchema& schema) { return schema.file() == kOrigin; }

}  // namespace onnxfold
