#include "runtime/opencl/ops/epilogue.h"

#include <algorithm>
#include <cmath>

#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"

namespace onnxfold::opencl {
namespace {

struct Formula {
  Op op;
  /// X and Y stand for the operands, A and B for alpha and beta.
  std::string_view text;
};

constexpr Formula kFormulas[] = {
    {Op::Abs, "fabs(X)"},
    {Op::Acos, "acos(X)"},
    {Op::Acosh, "acosh(X)"},
    {Op::Add, "X + Y"},
    {Op::Asin, "asin(X)"},
    {Op::Asinh, "asinh(X)"},
    {Op::Atan, "atan(X)"},
    {Op::Atanh, "atanh(X)"},
    {Op::Cast, "roundedToHalf(X)"},
    {Op::Ceil, "ceil(X)"},
    {Op::Celu, "X > 0.0f ? X : A * expm1(X / A)"},
    {Op::Clip, "clipped(X, A, B)"},
    {Op::Cos, "cos(X)"},
    {Op::Cosh, "cosh(X)"},
    {Op::Div, "X / Y"},
    {Op::Elu, "X < 0.0f ? A * expm1(X) : X"},
    {Op::Erf, "erf(X)"},
    {Op::Exp, "exp(X)"},
    {Op::FastGelu, "geluTanh(X)"},
    {Op::Floor, "floor(X)"},
    {Op::Gelu, "A != 0.0f ? geluTanh(X) : geluErf(X)"},
    {Op::HardSigmoid, "hardSigmoid(X, A, B)"},
    {Op::HardSwish, "X * hardSigmoid(X, 1.0f / 6, 0.5f)"},
    {Op::Identity, "X"},
    {Op::LeakyRelu, "X < 0.0f ? A * X : X"},
    {Op::Log, "log(X)"},
    {Op::Max, "larger(X, Y)"},
    {Op::Min, "smaller(X, Y)"},
    {Op::Mish, "X * tanh(softplus(X))"},
    {Op::MsGelu, "geluErf(X)"},
    {Op::Mul, "X * Y"},
    {Op::Neg, "-X"},
    {Op::PRelu, "X < 0.0f ? X * Y : X"},
    {Op::Pow, "pow(X, Y)"},
    {Op::QuickGelu, "X * sigmoid(A * X)"},
    {Op::Reciprocal, "1.0f / X"},
    {Op::Relu, "X < 0.0f ? (float4)(0.0f) : X"},
    {Op::Round, "rint(X)"},
    {Op::Selu, "B * (X > 0.0f ? X : A * expm1(X))"},
    {Op::Shrink, "shrink(X, A, B)"},
    {Op::Sigmoid, "sigmoid(X)"},
    {Op::Sign, "X != X ? X : sign(X)"},
    {Op::Sin, "sin(X)"},
    {Op::Sinh, "sinh(X)"},
    {Op::Softplus, "softplus(X)"},
    {Op::Softsign, "X / (1.0f + fabs(X))"},
    {Op::Sqrt, "sqrt(X)"},
    {Op::Sub, "X - Y"},
    {Op::Swish, "X * sigmoid(A * X)"},
    {Op::Tan, "tan(X)"},
    {Op::Tanh, "tanh(X)"},
    {Op::ThresholdedRelu, "X > A ? X : (float4)(0.0f)"},
};

std::string_view formulaOf(Op op) {
  for (const Formula& formula : kFormulas) {
    if (formula.op == op) return formula.text;
  }
  return "";
}

/// The value of a register that holds one constant number.
std::optional<double> scalarOf(const ElementwiseGroup& group, int index) {
  if (index < 0 || index >= group.sources.size()) return std::nullopt;
  const ElementwiseGroup::Source& source = group.sources[index];
  const Tensor* constant = source.value != nullptr ? source.value->constant() : &source.constant;
  return constant != nullptr && constant->size() == 1 ? std::optional(constant->doubleAt(0)) : std::nullopt;
}

/// The instruction that gives this register, if it has this operator.
const ElementwiseGroup::Instruction* producerIf(const ElementwiseGroup& group, int index, Op op) {
  const int64_t own = index - std::ssize(group.sources);
  return own >= 0 && group.instructions[own].op == op ? &group.instructions[own] : nullptr;
}

/// The 1 + erf(x / c) of a Gelu that is written out, without the exact division and with fewer terms. Else nothing.
std::string geluFactorOf(const ElementwiseGroup& group, const ElementwiseGroup::Instruction& sum,
                         const std::vector<std::string>& registers) {
  const bool startsWithOne = scalarOf(group, sum.a) == 1;
  if (sum.op != Op::Add || !(startsWithOne || scalarOf(group, sum.b) == 1)) return "";
  const auto* erf = producerIf(group, startsWithOne ? sum.b : sum.a, Op::Erf);
  if (erf == nullptr) return "";
  const auto* quotient = producerIf(group, erf->a, Op::Div);
  const auto factor = static_cast<float>(quotient != nullptr ? 1 / scalarOf(group, quotient->b).value_or(0) : 0);
  const bool scales = std::isnormal(factor);
  return cat("onePlusErf(", scales ? cat(registers[quotient->a], " * ", floatLiteral(factor)) : registers[erf->a], ")");
}

std::string expressionOf(const ElementwiseGroup& group, const ElementwiseGroup::Instruction& instruction,
                         const std::vector<std::string>& registers) {
  if (std::string factor = geluFactorOf(group, instruction, registers); !factor.empty()) return factor;
  std::string_view formula = formulaOf(instruction.op);
  if (instruction.op == Op::Pow && scalarOf(group, instruction.b) == 2) formula = "X * X";
  if (instruction.op == Op::Pow && scalarOf(group, instruction.b) == 3) formula = "X * X * X";
  std::string text;
  for (const char letter : formula) {
    switch (letter) {
      case 'X': text += registers[instruction.a]; break;
      case 'Y': text += registers[instruction.b]; break;
      case 'A': text += floatLiteral(instruction.alpha); break;
      case 'B': text += floatLiteral(instruction.beta); break;
      default: text += letter;
    }
  }
  return text;
}

/// The layout of `input` as the node sees it: transposed, reshaped, or broadcast to more axes of size 1.
std::optional<Layout> viewBy(const Node& node, const Value& input, const Layout& layout) {
  const bool isData = node.inputIf(0) == &input;
  if (hasTrait(node, kElementwise) || (isData && hasTrait(node, kReshaping)))
    return layout.reshaped(shapeOf(node.output()));
  if (!node.is(Op::Transpose)) return std::nullopt;
  AxisGroups axes;
  for (const int64_t axis : read<TransposeParams>(node).perm) axes.push_back({axis});
  return fold(layout, axes);
}

/// The axes of `view` that make up each of `kernel`. Both are dense layouts of the same memory.
std::optional<AxisGroups> groupsIn(const Layout& view, const Layout& kernel) {
  AxisGroups groups(kernel.shape.size());
  size_t group = 0;
  for (const int64_t axis : view.order()) {
    while (view.shape[axis] > 1 && (kernel.shape[group] == 1 || kernel.strides[group] > view.strides[axis])) ++group;
    groups[group].push_back(axis);
  }
  return fold(view, groups).value().shape == kernel.shape ? std::optional(groups) : std::nullopt;
}

}  // namespace

bool hasInstruction(Op op) { return !formulaOf(op).empty(); }

std::string Epilogue::load(const Slot& slot) {
  const std::string name = cat("source", slots_.size());
  slots_.push_back(slot);
  return let(cat(name, "_load4(AT(", name, "), left)"), scalarType(slot.layout().type));
}

std::string Epilogue::number(float value) {
  numbers_.push_back(value);
  return cat("number", numbers_.size() - 1);
}

std::string Epilogue::let(const std::string& expression, std::string_view type) {
  std::string name = cat("v", variables_++);
  code_ += cat("  const ", type, "4 ", name, " = ", expression, ";\n");
  return name;
}

void Epilogue::store(const Slot& slot, const std::string& expression) {
  slots_.push_back(slot);
  const std::string value = let(expression, scalarType(slot.layout().type));
  code_ += cat("  result_store4(AT(result), left, ", value, ");\n");
}

std::vector<Binding> Epilogue::bind(const Binder& binder) const {
  std::vector<Binding> tensors;
  tensors.reserve(slots_.size());
  for (const Slot& slot : slots_) tensors.push_back(slot.bind(binder));
  return tensors;
}

void Epilogue::addTo(Launch& launch, const std::vector<Binding>& tensors) const {
  std::string sources;
  for (size_t i = 0; i + 1 < tensors.size(); ++i) {
    launch.input(cat("source", i), tensors[i]);
    sources += cat("action(source", i, ") ");
  }
  launch.define("EACH_SOURCE(action)", sources);
  launch.output("result", tensors.back());
  for (size_t i = 0; i < numbers_.size(); ++i) launch.real(cat("number", i), numbers_[i]);
  std::vector<std::string> indices;
  indices.reserve(tensors.back().layout.shape.size());
  for (size_t axis = 0; axis < tensors.back().layout.shape.size(); ++axis) indices.push_back(cat("i", axis));
  launch.define("AT(tensor)", cat("tensor##_at(", join(indices, ", "), ")"));
  launch.addCode(cat("INLINE void finish(", sumType_, "4 sum, int ", join(indices, ", int "),
                     ", int left, PARAMETERS) {\n", code_, "}\n"));
}

EpilogueBuilder::EpilogueBuilder(StepBuilder& step, Shape shape, AxisGroups groups, Epilogue epilogue,
                                 std::function<Slot(const Slot&)> rearrange)
    : step_(step),
      shape_(std::move(shape)),
      groups_(std::move(groups)),
      epilogue_(std::move(epilogue)),
      rearrange_(std::move(rearrange)) {}

Ints EpilogueBuilder::orderFor(size_t rank) const {
  const auto missing = static_cast<int64_t>(shape_.size() - rank);
  Ints order;
  for (const int64_t axis : flattened(groups_)) {
    if (axis >= missing) order.push_back(axis - missing);
  }
  return order;
}

bool EpilogueBuilder::takes(const Shape& shape) const {
  return fold(Layout::ordered(ElementType::Float, shape, orderFor(shape.size())).broadcastTo(shape_), groups_)
      .has_value();
}

Slot EpilogueBuilder::alongKernel(const Slot& slot) const {
  const Slot folded = slot.broadcastTo(shape_).folded(groups_);
  return rearrange_ ? rearrange_(folded) : folded;
}

std::string EpilogueBuilder::load(const Value& value, const Shape& shape) {
  if (const Tensor* constant = value.constant()) {
    return epilogue_.load(alongKernel(constantSlot(constant->reshaped(shape), orderFor(shape.size()))));
  }
  if (fold(step_.layoutOf(value).reshaped(shape).value().broadcastTo(shape_), groups_)) {
    return epilogue_.load(alongKernel(step_.read(value).reshaped(shape)));
  }
  const Shape own = shapeOf(value);
  const Ints order = own == shape ? orderFor(shape.size()) : axesFrom(0, own.size());
  return epilogue_.load(alongKernel(step_.readOrdered(value, order).reshaped(shape)));
}

std::string EpilogueBuilder::loadSource(const ElementwiseGroup::Source& source) {
  if (source.value != nullptr) return load(*source.value, source.shape);
  if (source.constant.size() == 1)
    return epilogue_.let(epilogue_.number(static_cast<float>(source.constant.doubleAt(0))));
  return epilogue_.load(
      alongKernel(constantSlot(source.constant.reshaped(source.shape), orderFor(source.shape.size()))));
}

Epilogue EpilogueBuilder::store(const Value& result, const std::string& expression) {
  // The pitch follows the innermost axis that is longer than 1, so that must be the kernel's last.
  const bool acceptsPitch = groups_.back().size() == 1 && shape_[groups_.back()[0]] > 1;
  epilogue_.store(alongKernel(step_.write(result, flattened(groups_), acceptsPitch)), expression);
  return epilogue_;
}

GroupLimits EpilogueBuilder::limits() const {
  return {hasInstruction, [this](const ElementwiseGroup::Source& source) { return takes(source.shape); }};
}

Epilogue EpilogueBuilder::storeWithFollowers(const Value& result, const std::string& expression,
                                             const ActivationParams& own) {
  const ElementwiseGroup group = groupEpilogue(result, step_.lowering(), limits(), own);
  const std::string value = compute(group, epilogue_.let(expression));

  // More may follow behind views, as a residual does behind a Transpose.
  std::optional<Layout> layout = Layout::ordered(ElementType::Float, shape_, flattened(groups_));
  const Layout kernel = fold(*layout, groups_).value();
  std::vector<const Node*> views;
  const Value* last = group.output;
  while (const Node* next = last->soleUser()) {
    layout = viewBy(*next, *last, *layout);
    const std::optional<AxisGroups> groups = layout ? groupsIn(*layout, kernel) : std::nullopt;
    if (!groups) break;
    const bool isView = !hasTrait(*next, kElementwise);
    if (isView) {
      views.push_back(next);
      last = &next->output();
    }
    EpilogueBuilder behind(step_, layout->shape, *groups, epilogue_, rearrange_);
    const ElementwiseGroup more = groupEpilogueAs(next->output(), *last, step_.lowering(), behind.limits());
    if (!more.nodes.empty()) {
      step_.absorb(views);
      return behind.storeGroup(more, value);
    }
    if (!isView) break;
  }
  return store(*group.output, value);
}

Epilogue EpilogueBuilder::storeGroup(const ElementwiseGroup& group, const std::string& first) {
  return store(*group.output, compute(group, first));
}

std::string EpilogueBuilder::compute(const ElementwiseGroup& group, const std::string& first) {
  std::vector<std::string> registers;
  registers.reserve(group.sources.size() + group.instructions.size());
  for (const ElementwiseGroup::Source& source : group.sources) {
    registers.push_back(registers.empty() && !first.empty() ? first : loadSource(source));
  }
  for (const ElementwiseGroup::Instruction& instruction : group.instructions) {
    registers.push_back(epilogue_.let(expressionOf(group, instruction, registers)));
  }
  step_.absorb(group.nodes);
  return registers.back();
}

}  // namespace onnxfold::opencl
