#include "passes/fuse/hoist.h"

#include <algorithm>

#include "core/tensor/transform.h"
#include "passes/match/pieces.h"
#include "passes/match/quantization.h"
#include "passes/match/reshaping.h"

namespace onnxfold::fuse {
namespace {

using namespace match;

class Hoist {
 public:
  Hoist(const Node& split, SplitParams params, Patch& patch)
      : split_(split), params_(std::move(params)), patch_(patch) {}

  Outcome apply() {
    for (size_t i = 0; i < split_.outputCount(); ++i) followers_.push_back(elementwiseFollower(split_.output(i)));
    const Value* whole = std::count(followers_.begin(), followers_.end(), nullptr) == 0 ? commonStep() : nullptr;
    if (whole == nullptr) whole = commonBias();
    if (whole == nullptr) return noMatch();
    const Node& parts = patch_.addLike(split_, split_.inputsWith(0, *whole));
    for (size_t i = 0; i < followers_.size(); ++i) {
      patch_.rewire(followers_[i] != nullptr ? followers_[i]->output() : split_.output(i), parts.output(i));
    }
    return patch_.done();
  }

 private:
  /// The axes from the Split's one on.
  int64_t trailingRank() const { return *split_.input(0).rank() - params_.axis; }

  /// Whether an operand is the same for all places along the Split's axis.
  bool isLevel(const Value& operand) const {
    return operand.shape() && operand.facts().dim(-trailingRank()).value_or(1) == 1;
  }

  /// Whether it is a constant that varies at most along the Split's axis.
  bool runsAlongAxis(const Value* operand) const {
    if (operand == nullptr || !mayRewriteConstant(*operand) || bitWidth(operand->type()) < 8) return false;
    return operand->facts().dim(-trailingRank()).value_or(1) == operand->constant()->size();
  }

  /// One constant for the whole axis from one per part. Null stands for zeros.
  const Value& joined(const Operands& operands, ElementType type) {
    std::vector<Tensor> parts;
    for (size_t i = 0; i < operands.size(); ++i) {
      const int64_t size = params_.sizes[i].value();
      if (size > kMaxChannels) unsupported("its parts are too large for one constant along its axis");
      const Tensor own = operands[i] != nullptr ? *operands[i]->constant() : Tensor::scalar(type, 0);
      if (own.size() == size) {
        parts.push_back(own.reshaped({size}));
      } else {
        parts.push_back(isFloating(type) ? Tensor::filled(type, {size}, own.doubleAt(0))
                                         : Tensor::ofInts(type, {size}, Ints(size, own.intAt(0))));
      }
    }
    const Tensor all = concatenated(parts, 0);
    Shape shape(trailingRank(), 1);
    shape[0] = all.size();
    return patch_.constant(all.reshaped(shape));
  }

  /// Dynamic quantization scales each part by the input's one scale times its weight's.
  const Value* scaledAlike(const Operands& operands) {
    Operands factors;
    const Value* shared = nullptr;
    for (const Value* operand : operands) {
      const Node* mul = operand != nullptr ? soleProducer(*operand, Op::Mul) : nullptr;
      if (mul == nullptr) return nullptr;
      const size_t side = mul->constantInput(1) != nullptr ? 1 : 0;
      if (shared == nullptr) shared = &mul->input(1 - side);
      if (&mul->input(1 - side) != shared || shared->rank() != 0 || !runsAlongAxis(&mul->input(side))) return nullptr;
      factors.push_back(&mul->input(side));
    }
    return &patch_.add(Op::Mul, {shared, &joined(factors, shared->type())});
  }

  /// What stands for one operand of each follower. Nothing if there is no such value.
  std::optional<const Value*> commonOperand(const Operands& operands, bool mayVary) {
    const auto all = [&](const auto& holds) { return std::all_of(operands.begin(), operands.end(), holds); };
    if (all([&](const Value* operand) { return sameContents(operand, operands[0]); }) &&
        (operands[0] == nullptr || isLevel(*operands[0])))
      return operands[0];
    if (!mayVary) return std::nullopt;
    if (all([&](const Value* operand) { return runsAlongAxis(operand) && operand->type() == operands[0]->type(); }))
      return &joined(operands, operands[0]->type());
    const Value* scale = scaledAlike(operands);
    return scale != nullptr ? std::optional(scale) : std::nullopt;
  }

  /// A follower's inputs, with the part first if their order is free.
  Operands orderedInputs(size_t part) const {
    Operands inputs = followers_[part]->inputs();
    if (inputs.size() == 2 && inputs[1] == &split_.output(part) && hasTrait(*followers_[part], kCommutative))
      std::swap(inputs[0], inputs[1]);
    return inputs;
  }

  const Value* commonStep() {
    const Node& first = *followers_[0];
    std::vector<Operands> columns(first.inputCount());
    const Operands model = orderedInputs(0);
    const size_t data = std::find(model.begin(), model.end(), &split_.output(0)) - model.begin();
    for (size_t part = 0; part < followers_.size(); ++part) {
      const Operands inputs = orderedInputs(part);
      const bool alike = followers_[part]->is(first.op()) && followers_[part]->attributes() == first.attributes();
      if (!alike || inputs.size() != model.size() || inputs[data] != &split_.output(part)) return nullptr;
      for (size_t i = 0; i < inputs.size(); ++i) columns[i].push_back(inputs[i]);
    }
    Operands inputs;
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto operand = i == data ? &split_.input(0) : commonOperand(columns[i], !first.is(Op::Clip));
      if (!operand) return nullptr;
      inputs.push_back(*operand);
    }
    return &patch_.addLike(first, inputs).output();
  }

  /// Parts without a bias get zeros.
  const Value* commonBias() {
    Operands biases;
    for (size_t part = 0; part < followers_.size(); ++part) {
      const Node*& follower = followers_[part];
      if (follower != nullptr && (!follower->is(Op::Add) || !runsAlongAxis(orderedInputs(part)[1]))) follower = nullptr;
      biases.push_back(follower != nullptr ? orderedInputs(part)[1] : nullptr);
    }
    if (std::ssize(biases) - std::count(biases.begin(), biases.end(), nullptr) < 2) return nullptr;
    return &patch_.add(Op::Add, {&split_.input(0), &joined(biases, split_.input(0).type())});
  }

  const Node& split_;
  SplitParams params_;
  Patch& patch_;
  std::vector<const Node*> followers_;
};

}  // namespace

const Node* elementwiseFollower(const Value& value) {
  const Node* user = value.soleUser();
  const bool follows = user != nullptr && hasTrait(*user, kElementwise) && !user->is(Op::Identity);
  return follows && sameShape(user->output().facts(), value.facts()) ? user : nullptr;
}

Outcome hoistAboveSplit(const Node& split, Patch& patch) {
  constexpr int64_t kLongestAxis = 1 << 16;
  if (split.outputCount() < 2 || split.outputCount() > shapes::kMaxParts || !split.input(0).shape() ||
      !shapes::broadcastsFreely(patch))
    return noMatch();
  const auto params = tryRead<SplitParams>(split);
  const auto isFit = [](const Dim& size) {
    return size.isConstant() && size.value() > 0 && size.value() <= kLongestAxis;
  };
  if (!params || !std::all_of(params->sizes.begin(), params->sizes.end(), isFit)) return noMatch();
  return Hoist(split, *params, patch).apply();
}

}  // namespace onnxfold::fuse
