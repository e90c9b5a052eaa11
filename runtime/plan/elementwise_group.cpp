#include "runtime/plan/elementwise_group.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/ops/op_info.h"
#include "core/tensor/transform.h"

namespace onnxfold {
namespace {

using Source = ElementwiseGroup::Source;

/// Whether it has integers that float holds exactly. A rounded exponent of Pow would lose its parity.
bool holdsExactIntegers(const Tensor& tensor) {
  return isInteger(tensor.type()) &&
         std::ranges::all_of(tensor.toDoubles(), [](double value) { return std::abs(value) <= 0x1p24; });
}

/// The instruction that combines a node's inputs, or Unknown for a function of one tensor.
Op combinerOf(Op op) {
  switch (op) {
    case Op::Sum: return Op::Add;
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
    case Op::Pow:
    case Op::Max:
    case Op::Min:
    case Op::PRelu: return op;
    default: return Op::Unknown;
  }
}

/// A group while it grows. Sources have negative registers until `finish`, since their number is not known before.
class GroupBuilder {
 public:
  GroupBuilder(const GroupLimits& limits, const Lowering* lowering, const Value& result)
      : limits_(&limits), lowering_(lowering), shape_(shapeOf(result)) {}

  /// Starts from a value that a kernel computes.
  void seed(const Value& result, const ActivationParams& own) {
    group_.sources.push_back({&result, {}, shape_});
    define(result, own.op == Op::Identity
                       ? -1
                       : emit({own.op, -1, kNone, static_cast<float>(own.alpha), static_cast<float>(own.beta)}));
  }

  /// False, with the builder spoilt, if the node cannot join.
  bool add(const Node& node) {
    if (!holdsFloats(node.output()) || node.usesOutput(1) || shapeOf(node.output()) != shape_) return false;
    const int result = translate(node);
    if (!valid_ || group_.sources.size() > limits_->maxSources) return false;
    group_.nodes.push_back(&node);
    for (const Value* input : node.inputs()) {
      if (unread_.contains(input) && --unread_[input] == 0) unread_.erase(input);
    }
    define(node.output(), result);
    return true;
  }

  /// The largest group that adds followers to this one and still has one result.
  ElementwiseGroup grow() const {
    GroupBuilder best = *this, current = *this;
    for (bool grew = true; grew && current.group_.nodes.size() < limits_->maxNodes;) {
      grew = false;
      for (const Node* follower : current.followers()) {
        GroupBuilder larger = current;
        grew = larger.add(*follower);
        if (!grew) continue;
        current = std::move(larger);
        break;
      }
      if (grew && current.unread_.size() == 1) best = current;
    }
    return best.finish();
  }

 private:
  static constexpr int kNone = INT32_MIN;

  std::vector<const Node*> followers() const {
    std::vector<const Node*> nodes;
    for (const auto& [value, unread] : unread_) {
      if (value->uses().size() > limits_->maxNodes || value->isGraphOutput()) return {};
      for (const Use& use : value->uses()) {
        if (!registers_.contains(&use.node->output()) && !lowering_->isAbsorbed(*use.node)) nodes.push_back(use.node);
      }
    }
    std::sort(nodes.begin(), nodes.end(), [](const Node* a, const Node* b) { return a->position < b->position; });
    return nodes;
  }

  void define(const Value& value, int place) {
    registers_[&value] = place;
    unread_[&value] = value.uses().size();
    group_.output = &value;
  }

  int emit(const ElementwiseGroup::Instruction& instruction) {
    valid_ = valid_ && limits_->hasInstruction(instruction.op) && group_.instructions.size() < limits_->maxInstructions;
    group_.instructions.push_back(instruction);
    return static_cast<int>(group_.instructions.size()) - 1;
  }

  int addSource(Source source) {
    valid_ = valid_ && source.shape.size() <= shape_.size() && (!limits_->takesSource || limits_->takesSource(source));
    group_.sources.push_back(std::move(source));
    return -static_cast<int>(group_.sources.size());
  }

  int registerOf(const Value& value) {
    if (const auto found = registers_.find(&value); found != registers_.end()) return found->second;
    const Tensor* constant = value.constant();
    // Pow may have an integer exponent.
    const bool usable = holdsFloats(value) || (constant != nullptr && holdsExactIntegers(*constant));
    valid_ = valid_ && usable && (lowering_ == nullptr || lowering_->isAvailable(value));
    if (!valid_) return 0;
    return registers_[&value] = addSource(
               constant != nullptr ? Source{nullptr, converted(*constant, ElementType::Float), constant->shape()}
                                   : Source{&value, {}, shapeOf(value)});
  }

  int translateBatchNorm(const Node& node) {
    const auto params = read<BatchNormParams>(node);
    std::vector<std::vector<double>> statistics;
    for (size_t i = 1; i <= 4 && shape_.size() >= 2; ++i) {
      const Tensor* constant = node.constantInput(i);
      if (constant != nullptr && constant->size() == shape_[1]) statistics.push_back(constant->toDoubles());
    }
    valid_ = valid_ && !params.training && params.spatial && statistics.size() == 4;
    if (!valid_) return 0;
    std::vector<double>& scale = statistics[0];
    std::vector<double>& shift = statistics[1];
    for (size_t c = 0; c < scale.size(); ++c) {
      scale[c] /= std::sqrt(statistics[3][c] + params.epsilon);
      shift[c] -= statistics[2][c] * scale[c];
    }
    Shape perChannel(shape_.size() - 1, 1);
    perChannel[0] = shape_[1];
    const int data = registerOf(node.input(0));
    const int scaled = emit(
        {Op::Mul, data, addSource({nullptr, Tensor::ofDoubles(ElementType::Float, perChannel, scale), perChannel})});
    return emit(
        {Op::Add, scaled, addSource({nullptr, Tensor::ofDoubles(ElementType::Float, perChannel, shift), perChannel})});
  }

  int translate(const Node& node) {
    if (node.is(Op::BatchNormalization)) return translateBatchNorm(node);
    valid_ = valid_ && hasTrait(node, kElementwise) && !hasTrait(node, kRandom) && node.hasInput(0) &&
             holdsFloats(node.input(0));
    if (!valid_) return 0;
    int result = registerOf(node.input(0));
    if (node.is(Op::Identity) || node.is(Op::Cast)) {
      const bool narrows = node.output().type() == ElementType::Float16 && node.input(0).type() == ElementType::Float;
      return narrows ? emit({Op::Cast, result, kNone}) : result;
    }
    if (const Op combiner = combinerOf(node.op()); combiner != Op::Unknown) {
      for (size_t i = 1; i < node.inputCount(); ++i) result = emit({combiner, result, registerOf(node.input(i))});
      return result;
    }
    const bool unary = limits_->hasInstruction(node.op()) && (node.inputCount() == 1 || node.is(Op::Clip));
    const auto params = unary ? tryRead<ActivationParams>(node) : std::nullopt;
    valid_ = valid_ && params.has_value();
    return valid_
               ? emit({params->op, result, kNone, static_cast<float>(params->alpha), static_cast<float>(params->beta)})
               : 0;
  }

  ElementwiseGroup finish() const {
    ElementwiseGroup group = group_;
    const int sources = static_cast<int>(group.sources.size());
    const auto place = [&](int index) { return index == kNone ? -1 : index < 0 ? -index - 1 : sources + index; };
    for (ElementwiseGroup::Instruction& instruction : group.instructions) {
      instruction.a = place(instruction.a);
      instruction.b = place(instruction.b);
    }
    return group;
  }

  const GroupLimits* limits_;
  const Lowering* lowering_;
  Shape shape_;
  ElementwiseGroup group_;
  std::unordered_map<const Value*, int> registers_;
  /// The group's results that have uses outside it, and how many.
  std::unordered_map<const Value*, size_t> unread_;
  bool valid_ = true;
};

}  // namespace

bool startsElementwiseGroup(const Node& node, const GroupLimits& limits) {
  return node.output().facts().staticShape() && GroupBuilder(limits, nullptr, node.output()).add(node);
}

ElementwiseGroup groupElementwise(const Node& first, const Lowering& lowering, const GroupLimits& limits) {
  GroupBuilder builder(limits, &lowering, first.output());
  if (!builder.add(first)) unsupported("internal error: ", first.describe(), " starts no elementwise group");
  return builder.grow();
}

ElementwiseGroup groupEpilogue(const Value& result, const Lowering& lowering, const GroupLimits& limits,
                               const ActivationParams& own) {
  GroupBuilder builder(limits, &lowering, result);
  builder.seed(result, own);
  return builder.grow();
}

ElementwiseGroup groupEpilogueAs(const Value& shapedLike, const Value& result, const Lowering& lowering,
                                 const GroupLimits& limits) {
  GroupBuilder builder(limits, &lowering, shapedLike);
  builder.seed(result, {});
  return builder.grow();
}

}  // namespace onnxfold
