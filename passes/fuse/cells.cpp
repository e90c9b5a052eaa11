// One step of an LSTM or a GRU, written out with matrix products and gates.
#include <algorithm>

#include "core/tensor/transform.h"
#include "passes/fuse/fuse.h"
#include "passes/match/pieces.h"

namespace onnxfold::fuse {
namespace {

/// bias + the sum of input * weight', for matrices with one row per item of the batch.
struct Projection {
  struct Term {
    const Value* input;
    /// [columns of the result, columns of the input].
    Tensor weight;
  };

  const Tensor* weightOf(const Value* input) const {
    const auto found = std::find_if(terms.begin(), terms.end(), [&](const Term& term) { return term.input == input; });
    return found != terms.end() ? &found->weight : nullptr;
  }

  std::vector<Term> terms;
  std::vector<double> bias;
};

/// Columns of a value that has `width` of them.
struct Columns {
  int64_t start, count, width;
};

bool addProduct(Projection& sum, const Node& node, const Columns& columns) {
  const auto params = read<GemmParams>(node);
  const Tensor* stored = node.constantInput(1);
  if (stored == nullptr || stored->rank() != 2 || stored->size() == 0 || node.input(0).rank() != 2) return false;
  if (params.alpha != 1 || params.beta != 1 || params.transA) return false;
  const Tensor rows = (params.transB ? *stored : transposed(*stored, {1, 0})).materialized();
  const size_t rowBytes = rows.dim(1) * sizeof(float);
  const auto bytes = rows.bytes().subspan(columns.start * rowBytes, columns.count * rowBytes);
  sum.terms.push_back({&node.input(0), Tensor::copyOf(ElementType::Float, {columns.count, rows.dim(1)}, bytes)});
  return true;
}

bool addColumns(Projection& sum, const Value& value, const Columns& columns, int depth = 0) {
  constexpr int kMaxDepth = 6;
  if (lastSize(value) != columns.width || value.rank() > 2 || depth == kMaxDepth) return false;
  if (const Tensor* bias = value.constant()) {
    if (bias->size() != columns.width) return false;
    for (int64_t i = 0; i < columns.count; ++i) sum.bias[i] += bias->doubleAt(columns.start + i);
    return true;
  }
  const Node* node = value.producer();
  if (node == nullptr || value.rank() != 2) return false;
  if (const std::optional<shapes::Piece> piece = shapes::Piece::of(value)) {
    return piece->axis == 1 &&
           addColumns(sum, *piece->source, {piece->start + columns.start, columns.count, piece->axisSize()}, depth + 1);
  }
  const auto add = [&](size_t input) { return addColumns(sum, node->input(input), columns, depth + 1); };
  if (node->is(Op::Add)) return add(0) && add(1);
  return (node->is(Op::Gemm) || node->is(Op::MatMul)) && (!node->hasInput(2) || add(2)) &&
         addProduct(sum, *node, columns);
}

/// The value as a projection of exactly these inputs, or of any two if none is given.
std::optional<Projection> projectionOf(const Value& value, int64_t width, const Operands& inputs = {}) {
  if (width > kMaxChannels) return std::nullopt;
  Projection sum{{}, std::vector<double>(width)};
  if (!addColumns(sum, value, {0, width, width}) || sum.terms.size() != (inputs.empty() ? 2 : inputs.size())) return {};
  const auto isRead = [&](const Value* input) { return sum.weightOf(input) != nullptr; };
  if (!std::all_of(inputs.begin(), inputs.end(), isRead)) return std::nullopt;
  return sum.terms.size() == 1 || sum.terms[0].input != sum.terms[1].input ? std::optional(sum) : std::nullopt;
}

/// The gates in the operator's order. `stateBias` goes with the state in the last gate.
struct Cell {
  const Value *input = nullptr, *state = nullptr, *memory = nullptr;
  std::vector<Projection> gates;
  std::vector<double> stateBias;
};

/// Null unless input, state and memory have one row for each row of the result.
const Node* addCell(Patch& patch, Op op, const Cell& cell, const Value& result) {
  if (cell.state->shape() != result.shape() || cell.input->facts().dim(0) != result.facts().dim(0)) return nullptr;
  if (cell.memory != nullptr && cell.memory->shape() != result.shape()) return nullptr;
  requireFeature(patch.opset(), op, Feature::PlainOutputs);
  // ONNX Runtime's recurrent layers crash on an empty batch.
  if (!patch.mayRequireNonZero(result.facts().dim(0).value_or(0))) return nullptr;
  const auto stacked = [&](const Value* input) {
    std::vector<Tensor> parts;
    parts.reserve(cell.gates.size());
    for (const Projection& gate : cell.gates) parts.push_back(*gate.weightOf(input));
    const Tensor all = concatenated(parts, 0);
    return &patch.constant(all.reshaped({1, all.dim(0), all.dim(1)}));
  };
  const auto oneStep = [&](const Value* value) { return &patch.add(Op::Unsqueeze, {value}, AxesParams{{0}}); };
  std::vector<double> bias;
  for (const Projection& gate : cell.gates) bias.insert(bias.end(), gate.bias.begin(), gate.bias.end());
  bias.resize(2 * bias.size() - cell.stateBias.size());
  bias.insert(bias.end(), cell.stateBias.begin(), cell.stateBias.end());
  const Value& biases = patch.constant(Tensor::ofDoubles(ElementType::Float, {1, std::ssize(bias)}, bias));
  NodeDraft draft = patch.draft(
      op, {oneStep(cell.input), stacked(cell.input), stacked(cell.state), &biases, nullptr, oneStep(cell.state)});
  if (cell.memory != nullptr) draft.inputs.push_back(oneStep(cell.memory));
  draft.attributes.setInt("hidden_size", *lastSize(result));
  if (op == Op::GRU) draft.attributes.setInt("linear_before_reset", 1);
  draft.outputs = op == Op::LSTM ? 3 : 2;
  return &patch.addNode(std::move(draft));
}

const Value& addSqueeze(Patch& patch, const Value& state) { return patch.add(Op::Squeeze, {&state}, AxesParams{{0}}); }

bool mayBeState(const Value& value) {
  return value.rank() == 2 && value.type() == ElementType::Float && lastSize(value) > 0;
}

Pattern gate(const Pattern& of) { return Sigmoid(of).shared(); }

Rule lstmCell() {
  const Pattern input, output, forget, candidate, memory;
  const Pattern newMemory = Add(Mul(gate(forget), memory), Mul(gate(input), Tanh(candidate))).shared();
  return fusion(
      "lstm-cell", Mul(gate(output), Tanh(newMemory)).where(mayBeState), [=](const Match& match, Patch& patch) {
        const Value& result = match.root().output();
        const int64_t width = *lastSize(result);
        const std::optional<Projection> first = projectionOf(match[input], width);
        if (!first || match[newMemory].graph() != result.graph() || match[newMemory].shape() != result.shape())
          return noMatch();
        Cell cell{first->terms[0].input, first->terms[1].input, &match[memory], {}, {}};
        if (lastSize(*cell.state) != width) std::swap(cell.input, cell.state);
        for (const Pattern& each : {input, output, forget, candidate}) {
          std::optional<Projection> projection = projectionOf(match[each], width, {cell.input, cell.state});
          if (!projection) return noMatch();
          cell.gates.push_back(*std::move(projection));
        }
        const Node* lstm = addCell(patch, Op::LSTM, cell, result);
        if (lstm == nullptr) return noMatch();
        patch.rewire(match[newMemory], addSqueeze(patch, lstm->output(2)));
        return patch.replace(match.root(), addSqueeze(patch, lstm->output(1)));
      });
}

Rule gruCell() {
  const Pattern update, reset, state, fromInput, fromState;
  const Pattern candidate = Tanh(Add(Mul(gate(reset), fromState), fromInput)).shared();
  const Pattern pattern = Add(Mul(gate(update), Sub(state, candidate)), candidate) |
                          Add(Mul(gate(update), state), Mul(Sub(1, gate(update)), candidate));
  return fusion("gru-cell", pattern.where(mayBeState), [=](const Match& match, Patch& patch) {
    const int64_t width = *lastSize(match.root().output());
    const Value* old = &match[state];
    const std::optional<Projection> updateGate = projectionOf(match[update], width);
    if (!updateGate || updateGate->weightOf(old) == nullptr) return noMatch();
    const Value* input = updateGate->terms[updateGate->terms[0].input == old ? 1 : 0].input;
    const auto resetGate = projectionOf(match[reset], width, {input, old});
    const auto ofState = projectionOf(match[fromState], width, {old});
    auto ofBoth = projectionOf(match[fromInput], width, {input});
    if (!resetGate || !ofState || !ofBoth) return noMatch();
    ofBoth->terms.push_back(ofState->terms[0]);
    const Cell cell{input, old, nullptr, {*updateGate, *resetGate, *ofBoth}, ofState->bias};
    const Node* gru = addCell(patch, Op::GRU, cell, match.root().output());
    return gru != nullptr ? patch.replace(match.root(), addSqueeze(patch, gru->output(1))) : noMatch();
  });
}

}  // namespace

Pass fuseCellsPass() {
  return {
      .name = "fuse-cells",
      .description = "Makes an LSTM or GRU node of each step that is written out; it copies the weights for each step.",
      .phase = Phase::Fuse,
      .needs = Form::FusedOps,
      .byDefault = false,
      .changesRounding = true,
      .rules = {lstmCell(), gruCell()}};
}

}  // namespace onnxfold::fuse
