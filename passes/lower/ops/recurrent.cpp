#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

enum Input : size_t { kX, kWeights, kRecurrence, kBias, kLengths, kHidden, kCell, kPeepholes };

/// One direction of a layer, step by step. The gates are i, o, f, c for an LSTM, and z, r, h for a GRU.
class Unrolling {
 public:
  Unrolling(Formula& f, int64_t direction)
      : hidden(start(f, kHidden, direction)),
        cell(start(f, kCell, direction)),
        f_(f),
        params_(f.params<RecurrentParams>()),
        direction_(direction) {}

  /// The hidden state of each step, as [steps, 1, batch, size].
  Term run(bool backwards) {
    const int64_t steps = f_[kX].staticSize(0), width = f_[kWeights].staticSize(1);
    if (steps == 0) unsupported("it has no steps");
    Term inputs = f_(MatMul, {f_[kX], own(kWeights).move(0, 1)});
    if (f_.has(kBias)) inputs = inputs + own(kBias).slice(0, 0, width);
    const Term recurrence = own(kRecurrence).move(0, 1);
    const Term bias =
        f_.has(kBias) ? own(kBias).slice(0, width, 2 * width) : f_.of(Tensor::filled(hidden.type(), {width}, 0));
    std::vector<Term> states(steps, hidden);
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t time = backwards ? steps - 1 - i : i;
      const Term hiddenBefore = hidden, cellBefore = cell;
      step(inputs.at(0, time), recurrence, bias);
      Term shown = hidden;
      if (f_.has(kLengths)) {
        const Term isInside = less(static_cast<double>(time), f_[kLengths].unsqueeze({1}));
        shown = where(isInside, hidden, 0);
        hidden = where(isInside, hidden, hiddenBefore);
        cell = where(isInside, cell, cellBefore);
      }
      states[time] = shown.unsqueeze({0, 1});
    }
    // An entry without steps ends in zeros, not in its first state.
    for (Term* state : {&hidden, &cell})
      *state = f_.has(kLengths) ? where(less(0, f_[kLengths].unsqueeze({1})), *state, 0) : *state;
    return f_.concat(states, 0);
  }

  Term hidden, cell;

 private:
  static Term start(Formula& f, size_t input, int64_t direction) {
    if (f.has(input)) return f[input].at(0, direction);
    return f(Expand, {f[kX].like(0), f.concat({f[kX].size(1), f.ints({f.params<RecurrentParams>().hiddenSize})}, 0)});
  }

  Term own(size_t input) const { return f_[input].at(0, direction_); }
  Term part(const Term& all, int64_t index) const {
    return all.slice(-1, index * params_.hiddenSize, (index + 1) * params_.hiddenSize);
  }

  Term function(int64_t which, const Term& x) const {
    const int64_t count = f_.node().is(LSTM) ? 3 : f_.node().is(GRU) ? 2 : 1;
    const ActivationParams& params = params_.activations.at(direction_ * count + which);
    if (params.op == Mul) return x * params.alpha + params.beta;
    return params.op == Tanh ? (x * params.beta).apply(Tanh) * params.alpha : activate(params, x);
  }

  Term gate(int64_t which, const Term& x) const {
    return function(which, params_.clip ? clip(x, -*params_.clip, *params_.clip) : x);
  }

  void step(const Term& input, const Term& recurrence, const Term& bias) {
    if (f_.node().is(GRU)) return stepGru(input, recurrence, bias);
    const Term sums = input + f_(MatMul, {hidden, recurrence}) + bias;
    if (f_.node().is(RNN)) {
      hidden = gate(0, sums);
      return;
    }
    const auto peeking = [&](int64_t index) {
      return gate(0, f_.has(kPeepholes) ? part(sums, index) + part(own(kPeepholes), index) * cell : part(sums, index));
    };
    const Term write = peeking(0);
    cell = (params_.inputForget ? 1 - write : peeking(2)) * cell + write * gate(1, part(sums, 3));
    hidden = peeking(1) * function(2, cell);
  }

  void stepGru(const Term& input, const Term& recurrence, const Term& bias) {
    const auto recur = [&](const Term& state, int64_t index) {
      return f_(MatMul, {state, part(recurrence, index)}) + part(bias, index);
    };
    const Term update = gate(0, part(input, 0) + recur(hidden, 0)), reset = gate(0, part(input, 1) + recur(hidden, 1));
    const Term candidate =
        gate(1, part(input, 2) + (params_.linearBeforeReset ? reset * recur(hidden, 2) : recur(reset * hidden, 2)));
    hidden = (1 - update) * candidate + update * hidden;
  }

  Formula& f_;
  RecurrentParams params_;
  int64_t direction_;
};

Results unrolled(Formula& f) {
  using enum RecurrentParams::Direction;
  const auto params = f.params<RecurrentParams>();
  if (params.batchFirst) return {};
  std::vector<Term> all, hidden, cell;
  for (int64_t direction = 0; direction < (params.direction == Bidirectional ? 2 : 1); ++direction) {
    Unrolling layer(f, direction);
    all.push_back(layer.run(direction == 1 || params.direction == Reverse));
    hidden.push_back(layer.hidden.unsqueeze({0}));
    cell.push_back(layer.cell.unsqueeze({0}));
  }
  return {f.concat(all, 1), f.concat(hidden, 0), f.concat(cell, 0)};
}

Results stepsFirst(Formula& f) {
  if (!f.params<RecurrentParams>().batchFirst) return {};
  NodeDraft draft = f.draft(f.node().op(), f.node().inputs());
  for (const size_t input : {kX, kHidden, kCell}) {
    if (f.has(input)) draft.inputs[input] = f[input].move(0, 1);
  }
  draft.attributes = f.node().attributes();
  draft.attributes.erase("layout");
  draft.outputs = f.node().outputCount();
  Results results = outputsOf(f.addNode(std::move(draft)));
  for (size_t i = 0; i < results.size(); ++i) results[i] = Term(f, *results[i]).move(-2, 0);
  return results;
}

}  // namespace

void addRecurrent(Decompositions& table) {
  table.add({RNN, GRU, LSTM}, stepsFirst);
  table.add({RNN, GRU, LSTM}, unrolled);
}

}  // namespace onnxfold::lower
