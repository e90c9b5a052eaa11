#include "core/ops/nn_params.h"
#include "runtime/cpu/kernels/row_kernels.h"
#include "runtime/cpu/ops/gemm.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/packed_weights.h"

namespace onnxfold::cpu {
namespace {

enum Input : size_t { Data, InputWeights, StateWeights, Biases, Lengths, FirstHidden, FirstCell, Peepholes };

struct RecurrentShape {
  explicit RecurrentShape(const Node& node)
      : params(read<RecurrentParams>(node)), isLstm(node.is(Op::LSTM)), isGru(node.is(Op::GRU)) {
    const Shape data = shapeOf(node.input(Data));
    steps = data[params.batchFirst ? 1 : 0];
    batch = data[params.batchFirst ? 0 : 1];
    features = data[2];
    directions = params.direction == RecurrentParams::Direction::Bidirectional ? 2 : 1;
    hidden = params.hiddenSize;
    gates = (isLstm ? 4 : isGru ? 3 : 1) * hidden;
  }

  Shape state() const {
    return params.batchFirst ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
  }

  RecurrentParams params;
  bool isLstm, isGru;
  int64_t steps, batch, features, directions, hidden, gates;
};

/// LSTM, GRU and RNN. One product projects the inputs of all steps; each step then adds the product of its state.
class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const Node& node, const CpuContext& context, Step& step)
      : context_(context),
        shape_(node),
        inputWeights_(*node.constantInput(InputWeights)),
        stateWeights_(*node.constantInput(StateWeights)),
        biases_(node.hasInput(Biases) ? *node.constantInput(Biases) : Tensor()) {
    // With the batch first, only the strides differ.
    const bool batchFirst = shape_.params.batchFirst;
    const Ints order = batchFirst ? Ints{1, 0, 2} : Ints{0, 1, 2};
    step.inputs = {inAxisOrder(node.input(Data), order)};
    lengthsIn_ = OptionalOperand::input(step, node, Lengths);
    for (size_t i : {0, 1}) {
      if (const Value* first = node.inputIf(FirstHidden + i)) firstIn_[i] = {step.inputs, inAxisOrder(*first, order)};
      if (node.usesOutput(1 + i)) lastOut_[i] = {step.outputs, inAxisOrder(node.output(1 + i), order)};
    }
    // The directions of one position lie side by side, since they are usually joined next.
    const Ints sequenceOrder = batchFirst ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3};
    if (node.usesOutput(0)) sequenceOut_ = {step.outputs, inAxisOrder(node.output(0), sequenceOrder)};
    step.scratchBytes = shape_.batch * ((shape_.steps + 1) * shape_.gates + 4 * shape_.hidden) * sizeof(float);
  }

  void prepare(const KernelBindings& bindings) override {
    data_ = bindings.inputs[0].host<float>();
    lengths_ = lengthsIn_.host<int32_t>(bindings.inputs);
    sequence_ = sequenceOut_.host(bindings.outputs);
    projected_ = bindings.scratch.host<float>();
    gates_ = projected_ + shape_.steps * shape_.batch * shape_.gates;
    for (size_t i : {0, 1}) {
      first_[i] = firstIn_[i].host(bindings.inputs);
      last_[i] = lastOut_[i].host(bindings.outputs);
      states_[i] = gates_ + shape_.batch * shape_.gates + i * stateSize();
      spares_[i] = states_[i] + 2 * stateSize();
    }
    for (int64_t direction = 0; direction < shape_.directions; ++direction) packDirection(direction, bindings.weights);
  }

  void run() override {
    for (int64_t row = 0; lengths_ && row < shape_.batch; ++row) {
      require(lengths_[row] >= 0 && lengths_[row] <= shape_.steps, "the sequence length ", lengths_[row],
              " is not between 0 and ", shape_.steps);
    }
    for (int64_t direction = 0; direction < shape_.directions; ++direction) runDirection(direction);
  }

 private:
  struct Weights {
    /// A GRU's candidate has a matrix and a bias of its own, since the reset gate comes between.
    PackedMatrix input, state, candidate;
    Floats bias, candidateBias;
  };

  int64_t stateSize() const { return shape_.batch * shape_.hidden; }

  /// The transpose of `count` rows of a weight, from row `first` on.
  PackedMatrix pack(const Tensor& weights, int64_t first, int64_t count, WeightCache& cache) const {
    const int64_t depth = weights.dim(2);
    PackedMatrix matrix(context_.isa, depth, count);
    matrix.data = rearrangedWeights(
        cache, weights, cat("recurrent ", isaName(context_.isa), ' ', first, ' ', count), matrix.size(),
        [&](const float* source, float* out) { matrix.pack({source + first * depth, 1, depth}, out); });
    return matrix;
  }

  void packDirection(int64_t direction, WeightCache& cache) {
    constexpr int64_t kVectorSlack = 16;
    const int64_t gates = shape_.gates, first = direction * gates, joined = shape_.isGru ? 2 * shape_.hidden : gates;
    Weights& weights = weights_.emplace_back();
    weights.input = pack(inputWeights_, first, gates, cache);
    weights.state = pack(stateWeights_, first, joined, cache);
    if (shape_.isGru) weights.candidate = pack(stateWeights_, first + joined, shape_.hidden, cache);
    weights.bias.resize(gates + kVectorSlack);
    weights.candidateBias.resize(shape_.hidden + kVectorSlack);
    if (!biases_) return;
    const Floats biases = biases_.toFloats();
    const float *ofInput = biases.data() + 2 * first, *ofState = ofInput + gates;
    for (int64_t i = 0; i < gates; ++i) weights.bias[i] = ofInput[i] + (i < joined ? ofState[i] : 0);
    std::copy(ofState + joined, ofState + gates, weights.candidateBias.begin());
  }

  /// Threads split the columns, so that each keeps its share of the weights in its own cache.
  void product(const float* a, int64_t rows, const PackedMatrix& b, float* c, int64_t pitch,
               const Epilogue& epilogue) const {
    constexpr int64_t kRowsInCache = 96;
    const double cost = static_cast<double>(b.size()) * (0.05 + 0.02 * static_cast<double>(rows));
    splitRange(context_, b.panels(), cost, [&](int64_t first, int64_t end, int) {
      const int64_t column = first * b.panelWidth;
      for (int64_t row = 0; row < rows; row += kRowsInCache) {
        multiply({.data = a + row * b.depth, .stride = b.depth, .depth = b.depth, .isVector = rows == 1},
                 std::min(kRowsInCache, rows - row), b.slice(first, end - first), c + row * pitch + column, pitch,
                 epilogue.at(row, column));
      }
    });
  }

  /// Gives what the state adds to a GRU's candidate.
  const float* resetState(const Weights& weights) const {
    const int64_t hidden = shape_.hidden;
    const bool linearFirst = shape_.params.linearBeforeReset;
    const Epilogue bias{weights.candidateBias.data()};
    if (linearFirst) product(states_[0], shape_.batch, weights.candidate, spares_[0], hidden, bias);
    for (int64_t row = 0; row < shape_.batch; ++row) {
      rowKernels(context_.isa)
          .applyGate(gates_ + row * shape_.gates + hidden, (linearFirst ? spares_[0] : states_[0]) + row * hidden,
                     hidden, spares_[0] + row * hidden);
    }
    if (linearFirst) return spares_[0];
    product(spares_[0], shape_.batch, weights.candidate, spares_[1], hidden, bias);
    return spares_[1];
  }

  void runStep(int64_t direction, int64_t time) const {
    const RowKernels& kernels = rowKernels(context_.isa);
    const int64_t hidden = shape_.hidden, gates = shape_.gates;
    const float* projected = projected_ + time * shape_.batch * gates;
    product(states_[0], shape_.batch, weights_[direction].state, gates_, gates, {nullptr, projected, gates});
    const float* fromState = shape_.isGru ? resetState(weights_[direction]) : nullptr;
    for (int64_t row = 0; row < shape_.batch; ++row) {
      float* state = states_[0] + row * hidden;
      float* out =
          sequence_ ? sequence_ + ((time * shape_.batch + row) * shape_.directions + direction) * hidden : nullptr;
      if (lengths_ && time >= lengths_[row]) {
        if (out) std::fill_n(out, hidden, 0.F);
        continue;
      }
      if (shape_.isLstm) {
        kernels.stepLstm(gates_ + row * gates, hidden, states_[1] + row * hidden, state);
      } else if (!shape_.isGru) {
        kernels.stepRnn(gates_ + row * gates, hidden, state);
      } else {
        kernels.stepGru(gates_ + row * gates, projected + row * gates + 2 * hidden, fromState + row * hidden, hidden,
                        state);
      }
      if (out) std::copy_n(state, hidden, out);
    }
  }

  void runDirection(int64_t direction) const {
    const Weights& weights = weights_[direction];
    product(data_, shape_.steps * shape_.batch, weights.input, projected_, shape_.gates, {weights.bias.data()});
    for (size_t i : {0, 1}) {
      std::fill_n(states_[i], stateSize(), 0.F);
      for (int64_t row = 0; first_[i] && row < shape_.batch; ++row) {
        // An empty sequence ends in a state of 0.
        if (lengths_ && lengths_[row] == 0) continue;
        const int64_t offset = row * shape_.hidden;
        std::copy_n(first_[i] + direction * stateSize() + offset, shape_.hidden, states_[i] + offset);
      }
    }
    const bool backwards = direction == 1 || shape_.params.direction == RecurrentParams::Direction::Reverse;
    for (int64_t step = 0; step < shape_.steps; ++step) runStep(direction, backwards ? shape_.steps - 1 - step : step);
    for (size_t i : {0, 1}) {
      if (last_[i]) std::copy_n(states_[i], stateSize(), last_[i] + direction * stateSize());
    }
  }

  CpuContext context_;
  RecurrentShape shape_;
  Tensor inputWeights_, stateWeights_, biases_;
  std::vector<Weights> weights_;
  /// Each pair is the hidden state and the cell.
  OptionalOperand lengthsIn_, firstIn_[2], lastOut_[2], sequenceOut_;
  const float *data_ = nullptr, *first_[2] = {};
  const int32_t* lengths_ = nullptr;
  float *sequence_ = nullptr, *last_[2] = {};
  float *projected_ = nullptr, *gates_ = nullptr, *states_[2] = {}, *spares_[2] = {};
};

bool hasUsualActivations(const RecurrentShape& shape) {
  const std::vector<ActivationParams>& activations = shape.params.activations;
  for (size_t i = 0; i < activations.size(); ++i) {
    const bool isGate = shape.isLstm ? i % 3 == 0 : shape.isGru && i % 2 == 0;
    if (isGate ? activations[i].op != Op::Sigmoid : activations[i] != ActivationParams{Op::Tanh, 1, 1}) return false;
  }
  return true;
}

std::string validateRecurrent(const Node& node) {
  if (!holdsFloats(node.input(Data)) || node.input(Data).rank() != 3) return "its data is not float of rank 3";
  const RecurrentShape shape(node);
  if (!hasUsualActivations(shape) || shape.params.clip || shape.params.inputForget || node.hasInput(Peepholes)) {
    return "it has other activations, a clip, coupled gates or peepholes";
  }
  const Shape expected[] = {{shape.directions, shape.gates, shape.features},
                            {shape.directions, shape.gates, shape.hidden},
                            {shape.directions, 2 * shape.gates},
                            {shape.batch},
                            shape.state(),
                            shape.state()};
  for (size_t index = InputWeights; index <= FirstCell; ++index) {
    if (index > StateWeights && !node.hasInput(index)) continue;
    const Value& input = node.input(index);
    if (index <= Biases && !input.constant()) return "its weights are not constant";
    const ElementType type = index == Lengths ? ElementType::Int32 : ElementType::Float;
    if (heldType(input) != type || shapeOf(input) != expected[index - 1]) return cat("input ", index, " does not fit");
  }
  return "";
}

Step lowerRecurrent(const Node& node, const Lowering& /*lowering*/, const CpuContext& context) {
  Step step{.nodes = {&node}, .method = "packed gemm"};
  step.kernel = std::make_unique<RecurrentKernel>(node, context, step);
  return step;
}

}  // namespace

CpuOperator recurrentOperator() { return {{Op::LSTM, Op::GRU, Op::RNN}, validateRecurrent, lowerRecurrent}; }

}  // namespace onnxfold::cpu
