#include "core/ops/nn_params.h"
#include "runtime/cpu/ops/conv/depthwise_conv.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// Input 0 is the image. Weights that are no constant are input 1, and are packed in each run.
class ConvKernel final : public Kernel {
 public:
  ConvKernel(std::unique_ptr<ConvMethod> method, const Tensor* weights, int64_t groups, FusedOutput output,
             const CpuContext& context)
      : method_(std::move(method)),
        weights_(weights ? *weights : Tensor()),
        groups_(groups),
        output_(std::move(output)) {
    buffers_.output = &output_;
    buffers_.workspace = Workspace(weights ? 0 : method_->packedSize(), method_->scratchPerWorker(), context);
  }

  size_t scratchBytes() const { return buffers_.workspace.bytes(); }

  void prepare(const KernelBindings& bindings) override {
    output_.prepare(bindings.inputs, bindings.outputs.data());
    buffers_.input = Image::of(bindings.inputs[0]);
    buffers_.workspace.bind(bindings.scratch);
    if (weights_) {
      buffers_.weights = method_->packOnce(bindings.weights, weights_, groups_);
    } else {
      computedWeights_ = bindings.inputs[1].host<float>();
      buffers_.weights = buffers_.workspace.shared();
    }
  }

  void run() override {
    if (computedWeights_) method_->pack(computedWeights_, buffers_.workspace.shared());
    method_->run(buffers_);
  }

 private:
  std::unique_ptr<ConvMethod> method_;
  Tensor weights_;
  const float* computedWeights_ = nullptr;
  int64_t groups_;
  FusedOutput output_;
  ConvBuffers buffers_;
};

struct Choice {
  Operand input;
  std::unique_ptr<ConvMethod> method;
  bool isPointwise = false;
};

Choice chooseMethod(const Node& node, const ConvShape& shape, const Lowering& lowering, const CpuContext& context) {
  const Value& x = node.input(0);
  // Below this, the tiles would spend more time between the taps than in them.
  constexpr int64_t kFewChannels = 8;
  if (!shape.isDepthwise() && shape.groupInputs() < kFewChannels && shape.taps() > 1) {
    for (const Operand& input : {stridedOperand(x, lowering), pixelOperand(x, lowering)}) {
      if (auto direct = makeDirectConv(shape, Image::of(input.layout), context)) return {input, std::move(direct)};
    }
  }
  const Operand input = pixelOperand(x, lowering);
  if (shape.isDepthwise()) return {input, makeDepthwiseConv(shape, context)};
  const std::optional<int64_t> pitch = matrixPitch(input.layout, channelsLastOrder(input.layout.shape.size()));
  if (pitch && shape.isPointwise()) return {input, makePointwiseConv(shape, *pitch, context), true};
  std::unique_ptr<ConvMethod> winograd = node.constantInput(1) ? makeWinogradConv(shape, context) : nullptr;
  return {input, winograd ? std::move(winograd) : makeIndirectConv(shape, context)};
}

Step makeStep(const Node& node, Choice choice, int64_t groups, FusedOutput output, const Lowering& lowering,
              const CpuContext& context) {
  Step step{.nodes = {&node}, .inputs = {choice.input}, .method = choice.method->name()};
  const Value& weights = node.input(1);
  if (!weights.constant()) step.inputs.push_back({&weights, Layout::dense(ElementType::Float, shapeOf(weights))});
  if (weights.constant() && weights.type() == ElementType::Float16 && choice.method->takesHalves())
    step.method += kHalfWeightsNote;
  output.addTo(step, lowering);
  step.outputs = {output.operand()};
  auto kernel =
      std::make_unique<ConvKernel>(std::move(choice.method), weights.constant(), groups, std::move(output), context);
  step.scratchBytes = kernel->scratchBytes();
  step.kernel = std::move(kernel);
  return step;
}

std::string validateOperands(const Node& node, size_t maxAxes) {
  if (!holdsFloats(node.input(0))) return "it takes only float and float16";
  const Shape input = shapeOf(node.input(0)), output = shapeOf(node.output());
  if (input.size() < 3 || input.size() > maxAxes + 2) return cat("it takes 1 to ", maxAxes, " spatial axes");
  if (shapeOf(node.input(1)).size() != input.size()) return "the weights do not have the input's rank";
  if (node.hasInput(2) && shapeOf(node.input(2)) != Shape{output[1]}) return "the bias is not one value per channel";
  if (node.hasInput(3) && shapeOf(node.input(3)) != output) return "the summand does not have the result's shape";
  return {};
}

bool hasWeights(const Node& node, Shape channels, const Window& window) {
  channels.insert(channels.end(), window.kernel.begin(), window.kernel.end());
  return shapeOf(node.input(1)) == channels;
}

std::string validateConv(const Node& node) {
  if (std::string reason = validateOperands(node, 3); !reason.empty()) return reason;
  const std::optional<ConvParams> params = tryRead<ConvParams>(node);
  if (!params) return "its parameters are not known";
  const ConvShape shape = convShapeOf(node);
  const bool fits =
      shape.dividesIntoGroups() && hasWeights(node, {shape.outChannels, shape.groupInputs()}, params->window);
  return fits ? "" : "the weights do not fit the input";
}

/// The depthwise convolution that alone reads the value and needs nothing else that is computed; null if there is none.
const Node* depthwiseReader(const Value& value) {
  const Node* node = value.soleUser();
  if (!node || !(node->is(Op::Conv) || node->is(Op::FusedConv)) || node->inputIf(0) != &value) return nullptr;
  if (!node->constantInput(1) || (node->hasInput(2) && !node->constantInput(2)) || node->hasInput(3)) return nullptr;
  return validateConv(*node).empty() && convShapeOf(*node).isDepthwise() ? node : nullptr;
}

Step lowerConv(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const ConvShape shape = convShapeOf(node);
  Choice choice = chooseMethod(node, shape, lowering, context);
  FusedOutput output = convOutputOf(node, lowering, context);
  if (choice.isPointwise && shape.groups == 1 && node.constantInput(1)) {
    if (const Node* next = depthwiseReader(*output.operand().value)) {
      return lowerExpandedDepthwise(node, std::move(output), *next, lowering, context);
    }
  }
  return makeStep(node, std::move(choice), shape.groups, std::move(output), lowering, context);
}

ConvShape transposedShapeOf(const Node& node, const ConvTransposeParams& params) {
  const Shape input = shapeOf(node.input(0));
  const Window window = params.withExplicitPads(Ints(input.begin() + 2, input.end())).window;
  return {WindowShape::of(input, shapeOf(node.output()), window), params.group};
}

std::string validateConvTranspose(const Node& node) {
  if (std::string reason = validateOperands(node, 2); !reason.empty()) return reason;
  const std::optional<ConvTransposeParams> params = tryRead<ConvTransposeParams>(node);
  if (!params) return "its parameters are not known";
  const ConvShape shape = transposedShapeOf(node, *params);
  constexpr int64_t kMaxPhases = 4096;
  if (shape.y.stride > kMaxPhases / shape.x.stride) return "its strides are too large";
  const bool fits =
      shape.dividesIntoGroups() && hasWeights(node, {shape.inChannels, shape.groupOutputs()}, params->window);
  return fits ? "" : "the weights do not fit the input";
}

Step lowerConvTranspose(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const ConvShape shape = transposedShapeOf(node, read<ConvTransposeParams>(node));
  FusedOutput output(node.output(), channelsLastOrder(shapeOf(node.output()).size()), {.bias = node.inputIf(2)},
                     lowering, context);
  return makeStep(node, {pixelOperand(node.input(0), lowering), makeTransposedConv(shape, context)}, shape.groups,
                  std::move(output), lowering, context);
}

}  // namespace

bool ConvShape::isPointwise() const {
  const auto copies = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.pad == 0 && axis.in == axis.out && (axis.stride == 1 || axis.in == 1);
  };
  return copies(z) && copies(y) && copies(x);
}

WeightPointer ConvMethod::packOnce(WeightCache& cache, const Tensor& weights, int64_t groups) const {
  const std::string format = cat("cpu ", name(), " in ", groups);
  const WeightPacker packer = [this](const float* source, float* out) { pack(source, out); };
  if (takesHalves()) return rearrangedWeights(cache, weights, format, packedSize(), packer);
  return packedWeights(cache, weights, format, packedSize(), packer);
}

ConvShape convShapeOf(const Node& node) {
  const auto params = read<ConvParams>(node);
  return {WindowShape::of(node, params.window), params.group};
}

FusedOutput convOutputOf(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const OwnTerms own{
      .bias = node.inputIf(2), .residual = node.inputIf(3), .activation = read<ConvParams>(node).activation};
  return {node.output(), channelsLastOrder(shapeOf(node.output()).size()), own, lowering, context};
}

CpuOperator convOperator() { return {{Op::Conv, Op::FusedConv}, validateConv, lowerConv}; }

CpuOperator convTransposeOperator() { return {{Op::ConvTranspose}, validateConvTranspose, lowerConvTranspose}; }

}  // namespace onnxfold::cpu
