#include <algorithm>

#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

/// RNN, GRU, LSTM and DynamicQuantizeLSTM.
namespace onnxfold::reference {
namespace {

constexpr ElementType kWide = ElementType::Double;
enum Input : size_t {
  kX,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kHidden,
  kCell,
  kPeepholes,
  kWeightScale,
  kRecurrenceScale = 10
};

/// What a dynamically quantized product sees of its input.
Tensor throughBytes(const Tensor& x) {
  const Quantized bytes = quantizeDynamically(x);
  return dequantize(bytes.values, bytes.scale, bytes.zero, kWide);
}

/// One direction of one layer. The gates are i, o, f, c for an LSTM, and z, r, h for a GRU.
class Direction {
 public:
  Direction(const Call& call, const RecurrentParams& params, int64_t index)
      : call_(call),
        params_(params),
        index_(index),
        count_(params.direction == RecurrentParams::Direction::Bidirectional ? 2 : 1),
        gates_(call.is(Op::RNN)   ? 1
               : call.is(Op::GRU) ? 3
                                  : 4),
        size_(params.hiddenSize),
        width_(checkedMul(gates_, size_)),
        x_(params.batchFirst ? permute(call.inputOfRank(kX, 3), {1, 0, 2}) : call.inputOfRank(kX, 3)),
        batch_(x_.dim(1)),
        bias_(ownPart(kBias, {checkedMul(2, width_)})),
        peepholes_(ownPart(kPeepholes, {checkedMul(3, size_)})),
        hidden_(initialState(kHidden)),
        cell_(initialState(kCell)) {
    require(std::ssize(params.activations) == count_ * functionCount(), "the activations do not fit the operator");
  }

  /// The hidden state after each step, [steps, batch, size], the last one, and the last cell state.
  std::array<Tensor, 3> run();

 private:
  bool isQuantized() const { return call_.is(Op::DynamicQuantizeLSTM); }
  int64_t functionCount() const { return std::max<int64_t>(gates_ - 1, 1); }
  Tensor ownPart(size_t input, const Shape& shape) const {
    return call_.has(input) ? sliceAt(call_.inputOfShape(input, joined({count_}, shape)), 0, index_)
                            : Tensor::filled(kWide, shape, 0);
  }
  Tensor initialState(size_t input) const {
    if (!call_.has(input) || !params_.batchFirst) return ownPart(input, {batch_, size_});
    return sliceAt(call_.inputOfShape(input, {batch_, count_, size_}), 1, index_);
  }
  /// As [depth, width].
  Tensor matrix(size_t input, size_t scale, int64_t depth) const {
    require(call_.has(input), "input ", input, " is missing");
    if (!isQuantized()) return transposedIf(true, ownPart(input, {width_, depth}));
    const auto own = [&](size_t factor) { return alongAxis(sliceAt(call_.input(factor), 0, index_), {width_}, 0); };
    return dequantize(ownPart(input, {depth, width_}), own(scale), own(scale + 1), kWide);
  }
  double function(int64_t which, double x) const {
    return activate(params_.activations[index_ * functionCount() + which], x);
  }
  double gate(int64_t which, double x) const {
    return function(which, params_.clip ? smallerOf(largerOf(x, -*params_.clip), *params_.clip) : x);
  }

  /// `input` and `state` hold each gate's part from x and from the hidden state, with their biases.
  void stepLstm(const double* input, const double* state, double* hidden, double* cell) const;
  void stepGru(const double* input, double* state, double* hidden, const Reals& candidateWeights) const;
  void step(const double* input, double* state, int64_t entry, const Reals& candidateWeights) const;

  const Call& call_;
  const RecurrentParams& params_;
  int64_t index_, count_, gates_, size_, width_;
  Tensor x_;
  int64_t batch_;
  Reals bias_, peepholes_, hidden_, cell_;
};

void Direction::stepLstm(const double* input, const double* state, double* hidden, double* cell) const {
  for (int64_t j = 0; j < size_; ++j) {
    const auto sum = [&](int64_t which) { return input[which * size_ + j] + state[which * size_ + j]; };
    const double write = gate(0, sum(0) + peepholes_[j] * cell[j]);
    const double keep = params_.inputForget ? 1 - write : gate(0, sum(2) + peepholes_[2 * size_ + j] * cell[j]);
    cell[j] = keep * cell[j] + write * gate(1, sum(3));
    hidden[j] = gate(0, sum(1) + peepholes_[size_ + j] * cell[j]) * function(2, cell[j]);
  }
}

void Direction::stepGru(const double* input, double* state, double* hidden, const Reals& candidateWeights) const {
  double *reset = state + size_, *candidate = state + 2 * size_;
  for (int64_t j = 0; j < 2 * size_; ++j) state[j] = gate(0, input[j] + state[j]);
  if (params_.linearBeforeReset) {
    for (int64_t j = 0; j < size_; ++j) candidate[j] *= reset[j];
  } else {
    for (int64_t j = 0; j < size_; ++j) reset[j] *= hidden[j];
    std::copy_n(bias_.data() + width_ + 2 * size_, size_, candidate);
    multiplyAdd(reset, candidateWeights.data(), candidate, 1, size_, size_, size_);
  }
  for (int64_t j = 0; j < size_; ++j)
    hidden[j] = (1 - state[j]) * gate(1, input[2 * size_ + j] + candidate[j]) + state[j] * hidden[j];
}

void Direction::step(const double* input, double* state, int64_t entry, const Reals& candidateWeights) const {
  double* hidden = hidden_.data() + entry * size_;
  if (gates_ == 4) return stepLstm(input, state, hidden, cell_.data() + entry * size_);
  if (gates_ == 3) return stepGru(input, state, hidden, candidateWeights);
  for (int64_t j = 0; j < size_; ++j) hidden[j] = gate(0, input[j] + state[j]);
}

std::array<Tensor, 3> Direction::run() {
  const int64_t steps = x_.dim(0);
  const Tensor biases = bias_.to(kWide), recurrence = matrix(kRecurrence, kRecurrenceScale, size_);
  const Tensor projected =
      matrixProduct(isQuantized() ? throughBytes(x_) : castTo(x_, kWide), matrix(kWeights, kWeightScale, x_.dim(2)));
  const Reals inputs(arithmetic(Op::Add, projected, narrow(biases, 0, 0, width_))), weights(recurrence);
  const Reals candidateWeights(narrow(recurrence, 1, width_ - size_, size_)), states = Reals::filled({batch_, width_});
  const Integers lengths =
      call_.has(kLengths) ? Integers(call_.inputOfShape(kLengths, {batch_})) : Integers::filled({batch_}, steps);
  for (const int64_t length : lengths)
    require(length >= 0 && length <= steps, "the length ", length, " does not fit ", steps, " steps");

  const bool reverse = index_ == 1 || params_.direction == RecurrentParams::Direction::Reverse;
  Reals all = Reals::filled({steps, batch_, size_});
  for (int64_t done = 0; done < steps && all.size() > 0; ++done) {
    for (int64_t b = 0; b < batch_; ++b) std::copy_n(bias_.data() + width_, width_, states.data() + b * width_);
    const Tensor rounded = isQuantized() ? throughBytes(hidden_.to(kWide)) : Tensor();
    multiplyAdd(rounded ? rounded.values<double>().data() : hidden_.data(), weights.data(), states.data(), batch_,
                size_, width_, width_);
    for (int64_t b = 0; b < batch_; ++b) {
      if (done >= lengths[b]) continue;
      const int64_t row = (reverse ? lengths[b] - 1 - done : done) * batch_ + b;
      step(inputs.data() + row * width_, states.data() + b * width_, b, candidateWeights);
      std::copy_n(hidden_.data() + b * size_, size_, all.data() + row * size_);
    }
  }
  for (int64_t b = 0; b < batch_; ++b) {
    if (lengths[b] > 0) continue;
    for (const Reals* state : {&hidden_, &cell_}) std::fill_n(state->data() + b * size_, size_, 0);
  }
  return {all.release(), hidden_.release(), cell_.release()};
}

void recurrent(Call& call) {
  const auto params = call.params<RecurrentParams>();
  std::vector<Tensor> outputs[3];
  for (int64_t index = 0; index < (params.direction == RecurrentParams::Direction::Bidirectional ? 2 : 1); ++index) {
    const std::array<Tensor, 3> results = Direction(call, params, index).run();
    for (size_t i = 0; i < results.size(); ++i) outputs[i].push_back(castTo(results[i], call.input(kX).type()));
  }
  const Tensor all = stack(outputs[0], 1);
  call.give(params.batchFirst ? permute(all, {2, 0, 1, 3}) : all);
  for (const size_t i : {1, 2}) call.setOutput(i, stack(outputs[i], params.batchFirst ? 1 : 0));
}

}  // namespace

void addRecurrentKernels(KernelTable& table) {
  table.add({Op::RNN, Op::GRU, Op::LSTM, Op::DynamicQuantizeLSTM}, recurrent);
}

}  // namespace onnxfold::reference
