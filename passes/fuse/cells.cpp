// One step of an LSTM or a GRU, written out with matrix products and gates.
#include <algorithm>

#include "core/tensor/transform.h"
#include "passes/fuse/fuse.h"
#include "passes/shape/pieces.h"

namespace onnxfold {
namespace fuse {
namespace {

using namespace match;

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
  constexpr int kDeepest = 6;
  if (lastSize(value) != columns.width || value.rank() > 2 || depth == kDeepest) return false;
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

/// The input of the Sigmoid that gives one operand of a Mul, and the other operand.
struct Gated {
  const Value *gate, *operand;
};

std::vector<Gated> gatedReadings(const Node* mul) {
  std::vector<Gated> readings;
  for (size_t side = 0; mul != nullptr && side < 2; ++side) {
    const Node* sigmoid = mul->input(side).producerIf(Op::Sigmoid);
    if (sigmoid != nullptr) readings.push_back({&sigmoid->input(0), &mul->input(1 - side)});
  }
  return readings;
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

bool mayBeState(const Value& value, const Patch& patch) {
  return value.rank() == 2 && value.type() == ElementType::Float && lastSize(value) > 0 && patch.opset() >= 7;
}

/// `gates` are the values that go into the activations: input, output, forget and candidate.
Outcome replaceByLstm(const Node& root, const Value& newMemory, const Value& memory, const Operands& gates,
                      Patch& patch) {
  const int64_t width = *lastSize(root.output());
  const std::optional<Projection> first = projectionOf(*gates[0], width);
  if (!first || newMemory.graph() != root.graph() || newMemory.shape() != root.output().shape()) return noMatch();
  Cell cell{first->terms[0].input, first->terms[1].input, &memory, {}, {}};
  if (lastSize(*cell.state) != width) std::swap(cell.input, cell.state);
  for (const Value* value : gates) {
    std::optional<Projection> gate = projectionOf(*value, width, {cell.input, cell.state});
    if (!gate) return noMatch();
    cell.gates.push_back(*std::move(gate));
  }
  const Node* lstm = addCell(patch, Op::LSTM, cell, root.output());
  if (lstm == nullptr) return noMatch();
  patch.rewire(newMemory, addSqueeze(patch, lstm->output(2)));
  return patch.replace(root, addSqueeze(patch, lstm->output(1)));
}

/// Sigmoid(o) * Tanh(Sigmoid(f) * memory + Sigmoid(i) * Tanh(g)).
Outcome fuseLstm(const Node& root, Patch& patch) {
  if (!mayBeState(root.output(), patch)) return noMatch();
  for (const Gated& output : gatedReadings(&root)) {
    const Node* tanh = soleProducer(*output.operand, Op::Tanh);
    const Node* add = tanh != nullptr ? tanh->input(0).producerIf(Op::Add) : nullptr;
    for (size_t side = 0; add != nullptr && side < 2; ++side) {
      const std::vector<Gated> kept = gatedReadings(soleProducer(add->input(side), Op::Mul));
      const std::vector<Gated> fresh = gatedReadings(soleProducer(add->input(1 - side), Op::Mul));
      const Node* candidate = fresh.empty() ? nullptr : soleProducer(*fresh[0].operand, Op::Tanh);
      if (kept.empty() || candidate == nullptr) continue;
      const Operands gates = {fresh[0].gate, output.gate, kept[0].gate, &candidate->input(0)};
      Outcome outcome = replaceByLstm(root, add->output(), *kept[0].operand, gates, patch);
      if (outcome.patched()) return outcome;
    }
  }
  return noMatch();
}

/// The candidate is Tanh(projected input + Sigmoid(r) * projected state).
Outcome replaceByGru(const Node& root, const Value& update, const Value& state, const Value& candidate, Patch& patch) {
  const int64_t width = *lastSize(root.output());
  const Node* tanh = candidate.producerIf(Op::Tanh);
  const Node* sum = tanh != nullptr ? soleProducer(tanh->input(0), Op::Add) : nullptr;
  std::optional<Projection> updateGate = sum != nullptr ? projectionOf(update, width) : std::nullopt;
  if (!updateGate || updateGate->weightOf(&state) == nullptr) return noMatch();
  const Value* input = updateGate->terms[updateGate->terms[0].input == &state ? 1 : 0].input;
  for (const size_t side : {0, 1}) {
    for (const Gated& reset : gatedReadings(soleProducer(sum->input(side), Op::Mul))) {
      const auto resetGate = projectionOf(*reset.gate, width, {input, &state});
      const auto ofState = projectionOf(*reset.operand, width, {&state});
      auto ofBoth = projectionOf(sum->input(1 - side), width, {input});
      if (!resetGate || !ofState || !ofBoth) continue;
      ofBoth->terms.push_back(ofState->terms[0]);
      const Cell cell{input, &state, nullptr, {*updateGate, *resetGate, *ofBoth}, ofState->bias};
      const Node* gru = addCell(patch, Op::GRU, cell, root.output());
      return gru != nullptr ? patch.replace(root, addSqueeze(patch, gru->output(1))) : noMatch();
    }
  }
  return noMatch();
}

/// The other operand, if the value is a product with 1 - Sigmoid(gate).
const Value* timesComplement(const Value& value, const Value& gate) {
  const Node* mul = soleProducer(value, Op::Mul);
  for (size_t side = 0; mul != nullptr && side < 2; ++side) {
    const Node* sub = soleProducer(mul->input(side), Op::Sub);
    const Node* sigmoid = sub != nullptr ? sub->input(1).producerIf(Op::Sigmoid) : nullptr;
    if (sigmoid != nullptr && &sigmoid->input(0) == &gate && scalarOf(sub->input(0)) == 1.0)
      return &mul->input(1 - side);
  }
  return nullptr;
}

/// z * state + (1 - z) * candidate, or z * (state - candidate) + candidate, where z is a Sigmoid.
Outcome fuseGru(const Node& root, Patch& patch) {
  if (!mayBeState(root.output(), patch)) return noMatch();
  for (const size_t side : {0, 1}) {
    const Value& rest = root.input(1 - side);
    for (const Gated& update : gatedReadings(soleProducer(root.input(side), Op::Mul))) {
      const Node* sub = soleProducer(*update.operand, Op::Sub);
      if (sub != nullptr && &sub->input(1) == &rest)
        return replaceByGru(root, *update.gate, sub->input(0), rest, patch);
      if (const Value* candidate = timesComplement(rest, *update.gate)) {
        return replaceByGru(root, *update.gate, *update.operand, *candidate, patch);
      }
    }
  }
  return noMatch();
}

}  // namespace
}  // namespace fuse

Pass fuseCellsPass() {
  return {
      .name = "fuse-cells",
      .description = "Makes an LSTM or GRU node of each step that is written out; it copies the weights for each step.",
      .phase = Phase::Fuse,
      .targets = kForFusingTargets,
      .byDefault = false,
      .changesRounding = true,
      .rules = {{"lstm-cell", {Op::Mul}, fuse::fuseLstm}, {"gru-cell", {Op::Add}, fuse::fuseGru}}};
}

}  // namespace onnxfold
