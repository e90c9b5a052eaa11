#include "passes/surgery/inputs.h"

#include <algorithm>
#include <cmath>

#include "core/base/checked.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"
#include "core/tensor/convert.h"
#include "core/tensor/transform.h"
#include "passes/surgery/graph_editor.h"
#include "passes/surgery/values.h"

namespace onnxfold {
namespace {

/// Empty if the caller's layout is the model's. Else it takes the caller's axes to the model's.
Ints permutationFor(const Value& input, std::optional<ImageLayout> layout) {
  if (!layout) return {};
  require(input.rank() == 4, "a layout needs four axes, but it is ", describe(input.facts()));
  const bool toFirst = layout == ImageLayout::Nhwc;
  const auto mayBeColours = [&](int64_t axis) { return input.facts().dim(axis)->constant().value_or(5) <= 4; };
  require(mayBeColours(toFirst ? 1 : 3) || !mayBeColours(toFirst ? 3 : 1), "as ", describe(input.facts()), " it is ",
          toFirst ? "NHWC" : "NCHW", " already");
  return toFirst ? Ints{0, 3, 1, 2} : Ints{0, 2, 3, 1};
}

/// The numbers along the channels of a tensor in the model's own layout.
Tensor perChannel(const std::vector<double>& numbers, const Facts& own, std::optional<ImageLayout> layout) {
  for (const double number : numbers)
    require(std::isfinite(roundTo(own.type, number)), number, " is no ", typeName(own.type), " value");
  const auto count = std::ssize(numbers);
  if (count == 1) return Tensor::scalar(own.type, numbers[0]);
  const int64_t rank = own.rank().value_or(0), first = rank == 3 && own.dim(0) == Dim(count) ? 0 : 1;
  const bool isFirst = layout != ImageLayout::Nchw && own.dim(first) == Dim(count);
  const bool isLast = layout != ImageLayout::Nhwc && own.dim(-1) == Dim(count);
  require(isFirst || isLast, "it is ", describe(own), ", which has no axis of ", count, " channels");
  require(!isFirst || !isLast || first == rank - 1, "it is ", describe(own), ", so either of two axes may be its ",
          count, " channels");
  Shape shape(rank, 1);
  shape[isFirst ? first : rank - 1] = count;
  return Tensor::ofDoubles(own.type, shape, numbers);
}

void formatInput(Model& model, Value& input, const InputFormat& format) {
  const Facts own = input.facts();
  const bool normalizes = !format.mean.empty() || !format.deviation.empty();
  require(own.isTensor() && isRealType(own.type), "it is no tensor of numbers");
  require(isRealType(format.type.value_or(own.type)), "its new type must be one of numbers");
  require(input.initializer() == nullptr && !input.isGraphOutput(), "it has a default value, or is an output too");
  require(!normalizes || isFloating(own.type), "a mean or a deviation needs floats, but it is ", describe(own));
  require(std::ranges::none_of(format.deviation, [&](double each) { return roundTo(own.type, each) == 0; }),
          "a standard deviation cannot be 0");
  if (model.opset() < firstOpset(Op::Sub, Feature::NumpyBroadcast))
    unsupported("its format cannot be changed in opset ", model.opset(), "; convert the model with --opset first");

  const Ints perm = permutationFor(input, format.layout);
  Facts given = Facts::tensor(format.type.value_or(own.type), own.shape);
  for (size_t axis = 0; axis < perm.size(); ++axis) (*given.shape)[perm[axis]] = (*own.shape)[axis];
  // The file may say what each axis denotes.
  const std::string kept = perm.empty() && input.declaration ? input.declaration->opaque : "";
  input.declaration = std::make_shared<Declaration>(Declaration{given, kept});
  input.facts() = given;

  const std::vector<Use> readers(input.uses().begin(), input.uses().end());
  GraphEditor editor(model, *model.graph, input.name());
  const Value* value = &input;
  if (given.type != own.type) value = &editor.add(Op::Cast, {value}, CastParams{own.type});
  if (!perm.empty()) value = &editor.add(Op::Transpose, {value}, TransposeParams{perm});
  // The division comes last, since it folds into a layer even where zero padding keeps the mean out.
  if (!format.mean.empty())
    value = &editor.add(Op::Sub, {value, &editor.constant(perChannel(format.mean, own, format.layout))});
  if (!format.deviation.empty())
    value = &editor.add(Op::Div, {value, &editor.constant(perChannel(format.deviation, own, format.layout))});
  for (const Use& reader : readers) reader.node->setInput(reader.index, value);
}

Strings inputsMeantBy(const InputFormat& unnamed, const Graph& graph) {
  const bool narrows =
      unnamed.type == ElementType::Int32 && !unnamed.layout && unnamed.mean.empty() && unnamed.deviation.empty();
  Strings all, wide;
  for (const Value* input : graph.inputs()) {
    if (input->initializer() != nullptr) continue;
    all.push_back(input->name());
    if (input->type() == ElementType::Int64) wide.push_back(input->name());
  }
  if (narrows && !wide.empty()) return wide;
  require(all.size() == 1, "say which input is meant, as NAME:VALUE; it has ", all.empty() ? "none" : join(all, ", "));
  return all;
}

Tensor withShapeOf(const Value& input, Tensor value) {
  const std::optional<Shape> shape = input.facts().staticShape();
  if (shape && value.rank() <= 1 && value.size() == elementCount(*shape)) return value.reshaped(*shape);
  if (shape && value.rank() == 0 && isRealType(value.type()))
    return Tensor::filled(value.type(), *shape, value.doubleAt(0));
  require(!contradict(input.facts(), Facts::tensor(input.type(), toDims(value.shape()))), "the input ",
          quote(input.name()), " is ", describe(input.facts()), ", so it cannot be frozen to ", describe(value),
          shape ? "" : "; pin it with --input-shape, or give a file");
  return value;
}

}  // namespace

void formatInputs(Model& model, const InputFormats& formats) {
  InputFormats named = formats;
  if (const auto entry = named.extract("")) {
    const InputFormat& unnamed = entry.mapped();
    for (const std::string& name : inputsMeantBy(unnamed, *model.graph)) {
      InputFormat& format = named[name];
      if (!format.type) format.type = unnamed.type;
      if (!format.layout) format.layout = unnamed.layout;
      if (format.mean.empty()) format.mean = unnamed.mean;
      if (format.deviation.empty()) format.deviation = unnamed.deviation;
    }
  }
  for (const auto& [name, format] : named) {
    Value& input = findByName(model.graph->inputs(), name, "input");
    try {
      formatInput(model, input, format);
    } catch (Error& error) {
      error.atNode("input " + quote(name));
      throw;
    }
  }
}

void freezeInput(Graph& graph, const std::string& name, Tensor value) {
  Value& input = findByName(graph.inputs(), name, "input");
  const ElementType type = input.type();
  require(input.facts().isTensor() && (value.type() == type || (isRealType(type) && isRealType(value.type()))),
          "the input ", quote(name), " is ", describe(input.facts()), ", so it cannot be frozen to ", describe(value));
  if (value.type() != type) {
    const Tensor result = converted(value, type);
    const std::vector<double> before = value.toDoubles(), after = result.toDoubles();
    for (size_t i = 0; i < before.size(); ++i) {
      const bool isHeld =
          isFloating(type) ? std::isfinite(before[i]) == std::isfinite(after[i]) : before[i] == after[i];
      require(isHeld, "the input ", quote(name), " cannot be ", before[i], ", which is no ", typeName(type), " value");
    }
    value = result;
  }
  graph.freeze(input, withShapeOf(input, std::move(value)));
  input.opaque.clear();
  if (!input.isGraphOutput()) input.declaration = nullptr;
}

}  // namespace onnxfold
