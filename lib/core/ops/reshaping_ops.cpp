// Operators that change only a tensor's shape, and those that read a shape or make a tensor from one.
#include <algorithm>
#include <cmath>

#include "core/base/checked.h"
#include "core/ops/elements.h"
#include "core/ops/families.h"
#include "core/ops/rule_support.h"
#include "core/ops/shared_rules.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

bool sharesSymbol(const Dim& a, const Dim& b) {
  const Dims left = symbolsIn(a), right = symbolsIn(b);
  return std::find_first_of(left.begin(), left.end(), right.begin(), right.end()) != left.end();
}

/// Works out a Reshape's output from a target whose entries may be symbolic.
class ReshapeSolver {
 public:
  ReshapeSolver(const std::optional<Dims>& input, Dims target, bool allowZero)
      : input_(input), target_(std::move(target)), sizes_(target_), allowZero_(allowZero) {}

  Dims solve() {
    for (size_t axis = 0; axis < target_.size(); ++axis) {
      if (target_[axis].isConstant()) readNumber(axis);
    }
    std::vector<size_t> doubtful;
    for (size_t axis = 0; axis < target_.size(); ++axis) {
      if (!target_[axis].isConstant() && !meansItself(axis)) doubtful.push_back(axis);
    }
    for (const size_t axis : doubtful) sizes_[axis] = Dim::fresh();
    if (open_) {
      sizes_[*open_] = input_ && doubtful.empty() ? remainingSize(*open_) : Dim::fresh();
    } else if (input_ && doubtful.size() == 1 && provablyPositive(product(allBut(doubtful[0])))) {
      sizes_[doubtful[0]] = remainingSize(doubtful[0]);
    } else if (input_ && isImpossible()) {
      refuse("it has another number of elements");
    }
    return sizes_;
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    badInput("cannot reshape ", input_ ? toString(*input_) : "the input", " to the shape ", toString(target_), ": ",
             reason);
  }

  void readNumber(size_t axis) {
    const int64_t number = target_[axis].value();
    if (number < -1) refuse("a size is below -1");
    if (number == -1 && open_) refuse("only one size may be -1");
    if (number == -1) open_ = axis;
    if (number != 0 || allowZero_) return;
    if (input_ && axis >= input_->size()) refuse("a 0 copies an axis that the input does not have");
    sizes_[axis] = input_ ? (*input_)[axis] : Dim::fresh();
  }

  /// A computed size may turn out to be 0, and then copies the input's size instead. That is harmless where the
  /// input's is 0 too, and fails where the input is empty and the result is not. What remains is taken not to happen:
  /// two unrelated sizes of one target that are 0 at once.
  bool meansItself(size_t axis) const {
    const Dim& size = target_[axis];
    if (!provablyNonNegative(size)) return false;
    if (allowZero_ || provablyPositive(size)) return true;
    if (!input_) return false;
    if (axis >= input_->size() || zeroImpliesZero(size, (*input_)[axis])) return true;
    if (open_ || !zeroImpliesZero(size, product(*input_))) return false;
    const Dims others = allBut(axis);
    return std::all_of(others.begin(), others.end(), [&](const Dim& other) {
      return provablyPositive(other) || (other != 0 && provablyNonNegative(other) && !sharesSymbol(other, size));
    });
  }

  Dims allBut(size_t axis) const {
    Dims others = sizes_;
    others.erase(others.begin() + axis);
    return others;
  }

  Dim remainingSize(size_t axis) const {
    Dims above = *input_, below;
    for (const Dim& size : allBut(axis)) {
      const auto same = std::find(above.begin(), above.end(), size);
      if (same == above.end()) {
        below.push_back(size);
      } else {
        above.erase(same);
      }
    }
    const Dim total = product(above), rest = product(below);
    if (rest == 0) refuse("the size -1 is undefined beside a size of 0");
    if (const auto exact = exactDiv(total, rest)) return *exact;
    if (toNumbers(*input_) && toNumbers(allBut(axis))) refuse("the sizes do not divide the number of elements");
    return floorDiv(total, rest);
  }

  /// Symbolic counts that differ, such as 2N and 3N, may still agree at 0.
  bool isImpossible() const {
    const Dim before = product(*input_), after = product(sizes_);
    if (toNumbers(sizes_) && toNumbers(*input_)) return before != after;
    return provablyDifferent(before, after);
  }

  const std::optional<Dims>& input_;
  Dims target_, sizes_;
  bool allowZero_;
  /// The place of the -1.
  std::optional<size_t> open_;
};

void inferReshape(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  outputs[0].type = input.type;
  if (view.opset() >= 5) require(view.input(1).rank().value_or(1) <= 1, "the shape must be a list");
  auto target = view.opset() < 5 ? toDims(read<ReshapeParams>(view).target) : elementsOrFresh(view.input(1));
  if (!target) return;
  // The solver is quadratic, and a rank this high is refused anyway.
  const bool huge = std::ssize(*target) > Facts::kMaxElements;
  outputs[0].shape = huge ? freshDims(std::ssize(*target))
                          : ReshapeSolver(input.shape, *std::move(target), ReshapeParams::allowsZero(view)).solve();
}

void inferFlatten(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  const auto params = tryRead<AxisParams>(view);
  if (!params || !input.shape) {
    setOutput(outputs, 0, input.type, freshDims(2));
    return;
  }
  const auto middle = input.shape->begin() + params->axis;
  setOutput(outputs, 0, input.type,
            Dims{product(Dims(input.shape->begin(), middle)), product(Dims(middle, input.shape->end()))});
}

void inferSqueezing(const OpView& view, std::span<Facts> outputs) {
  const Facts& input = view.input(0);
  outputs[0].type = input.type;
  const auto params = tryRead<AxesParams>(view);
  if (!input.shape) return;
  const bool adds = view.op() == Op::Unsqueeze;
  if (!params) {
    const auto count = view.has(1) ? view.input(1).dim(0) : std::nullopt;
    if (adds && count && count->isConstant()) outputs[0].shape = freshDims(checkedAdd(*input.rank(), count->value()));
    return;
  }
  Dims shape = *input.shape;
  for (size_t i = 0; i < params->axes.size(); ++i) {
    const int64_t axis = params->axes[i];
    if (adds) {
      shape.insert(shape.begin() + axis, 1);
      continue;
    }
    if (provablyDifferent((*input.shape)[axis], 1))
      badInput("axes lists ", axis, ", whose size in ", describe(input), " is not 1");
    shape.erase(shape.begin() + (axis - static_cast<int64_t>(i)));
  }
  outputs[0].shape = std::move(shape);
}

void inferShape(const OpView& view, std::span<Facts> outputs) {
  const auto params = tryRead<ShapeParams>(view);
  setOutput(outputs, 0, ElementType::Int64, Dims{params ? params->end - params->start : Dim::fresh()});
  outputs[0].range.low = 0;
  if (!params) return;
  const Dims& shape = *view.input(0).shape;
  outputs[0].elements = Dims(shape.begin() + params->start, shape.begin() + params->end);
}

void inferSize(const OpView& view, std::span<Facts> outputs) {
  setOutput(outputs, 0, ElementType::Int64, Dims{});
  outputs[0].range.low = 0;
  if (view.input(0).shape) outputs[0].elements = Dims{product(*view.input(0).shape)};
}

void inferConstant(const OpView& view, std::span<Facts> outputs) {
  const Tensor* known = view.node().output().constant();
  outputs[0] = known ? view.node().output().facts() : Facts::of(view.attributes().getTensor("value"));
  outputs[0].constant = {};
}

void inferConstantOfShape(const OpView& view, std::span<Facts> outputs) {
  const Facts value = Facts::of(read<ConstantOfShapeParams>(view).value);
  setOutput(outputs, 0, value.type, sizesInput(view, 0));
  outputs[0].range = value.range;
  broadcastElements(value, outputs[0]);
}

std::optional<Dim> onlyElement(const Facts& facts) {
  return facts.elements && facts.elements->size() == 1 ? std::optional(facts.elements->front()) : std::nullopt;
}

Dim rangeLength(const OpView& view) {
  const auto start = onlyElement(view.input(0)), limit = onlyElement(view.input(1)), delta = onlyElement(view.input(2));
  require(delta != Dim(0), "delta is 0");
  if (start && limit && delta) return max(ceilDiv(*limit - *start, *delta), 0);
  const auto first = view.input(0).scalar(), last = view.input(1).scalar(), step = view.input(2).scalar();
  if (!first || !last || !step) return Dim::fresh();
  const double count = std::ceil((*last - *first) / *step);
  require(std::abs(count) < 0x1p62, "start, limit and delta give ", count, " elements");
  return std::max<int64_t>(static_cast<int64_t>(count), 0);
}

void inferRange(const OpView& view, std::span<Facts> outputs) {
  requireSameType(view, 0, 1);
  requireSameType(view, 0, 2);
  for (const size_t input : {0, 1, 2}) requireOneElement(view, input);
  const Facts &start = view.input(0), &limit = view.input(1), &delta = view.input(2);
  Facts& output = outputs[0];
  output = Facts::tensor(start.type, Dims{rangeLength(view)});
  if (!isInteger(start.type)) return;
  if (delta.range.low > 0) output.range = {start.range.low, std::max(start.range.low, limit.range.high - 1), false};
  const auto first = onlyElement(start), step = onlyElement(delta);
  const auto shape = trackableShape(output);
  if (!shape || !first || !step) return;
  output.elements.emplace();
  for (int64_t i = 0; i < shape->front(); ++i) output.elements->push_back(*first + *step * i);
}

}  // namespace

void addReshapingOps(OpTable& table) {
  using enum Op;
  using enum Feature;
  constexpr uint32_t kTraits = kReshaping | kMovesData | kFloat16Safe;
  table.add(Reshape, {inferReshape, kTraits, noFlops}).history = {{5, ComputedParams}, {14, AllowZero}};
  table.add(Flatten, {inferFlatten, kTraits, noFlops}).history = {{9, AllTypes}};
  table.add({Squeeze, Unsqueeze}, {inferSqueezing, kTraits, noFlops, nullptr, {{13, ComputedParams}}});
  table.add(Shape, {inferShape, kFloat16Safe, noFlops}).history = {{15, AxisRange}};
  table.add(Size, {inferSize, kFloat16Safe, noFlops});
  table.add(Constant, {inferConstant, 0, noFlops}).history = {{9, AllTypes}};
  table.add(ConstantOfShape, {inferConstantOfShape, kExact, noFlops});
  table.add(Range, {inferRange, kDiscontinuous, noFlops});
}

}  // namespace onnxfold
