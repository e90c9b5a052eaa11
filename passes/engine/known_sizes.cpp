#include "passes/engine/known_sizes.h"

#include <algorithm>
#include <utility>

#include "core/infer/infer.h"
#include "core/ops/op_info.h"
#include "core/ops/tensor_params.h"
#include "core/sym/analysis.h"

namespace onnxfold {
namespace {

/// A node that no output needs demands nothing: a runtime may skip it. Nor does one in a branch.
std::vector<const Node*> nodesThatRun(const Graph& graph) {
  std::unordered_set<const Node*> needed;
  for (const Value* output : graph.outputs()) needed.insert(output->producer());
  const std::vector<Node*> all = graph.nodes();
  std::vector<const Node*> nodes;
  for (auto node = all.rbegin(); node != all.rend(); ++node) {
    if (!needed.contains(*node)) continue;
    nodes.push_back(*node);
    for (const Value* input : (*node)->allInputs()) needed.insert(input->producer());
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

template <class Predicate>
bool isPositiveIf(const Dim& size, const Predicate& isPositiveSymbol) {
  Dim raised = size;
  for (const Dim& symbol : symbolsIn(size)) {
    if (isPositiveSymbol(symbol)) raised = substitute(raised, symbol, symbol + 1);
  }
  return provablyPositive(raised);
}

/// Whether `gap` is 0 only where `part` is, or where a tensor is empty.
bool isMultipleOf(const Dim& gap, const Dim& part) {
  const std::optional<Dim> factor = exactDiv(gap, part);
  if (!factor || *factor == 0) return false;
  if (factor->isConstant()) return true;
  // A product of sizes vanishes only with one of them.
  const auto any = [](const Dim&) { return true; };
  return isPositiveIf(*factor, any) || isPositiveIf(-*factor, any);
}

bool occursIn(const Dim& symbol, const Dim& size) { return std::ranges::count(symbolsIn(size), symbol) > 0; }

/// Where a Reshape's target has its -1.
std::optional<size_t> openAxis(const Node& reshape) {
  if (!reshape.hasInput(1) || !reshape.input(1).facts().elements || !reshape.output().shape()) return std::nullopt;
  const Dims& target = *reshape.input(1).facts().elements;
  const auto open = std::find(target.begin(), target.end(), Dim(-1));
  return open != target.end() ? std::optional<size_t>(open - target.begin()) : std::nullopt;
}

}  // namespace

KnownSizes::KnownSizes(Model& model) : model_(model) {
  for (const Value* input : model.graph->inputs()) {
    declared_.push_back(input->shape());
    for (const Dim& size : input->shape().value_or(Dims())) {
      if (const auto name = size.symbolName()) takenNames_.emplace(*name);
    }
  }
  for (Value* input : model.graph->inputs()) {
    for (int64_t axis = 0; axis < input->rank().value_or(0); ++axis) {
      Dim& size = (*input->facts().shape)[axis];
      if (!size.symbolName()) continue;
      const std::string name(*size.symbolName());
      if (!namesakes_.emplace(size, Namesake{name, namesakes_.size(), size}).second) size = addSymbol(name);
    }
  }
}

KnownSizes::~KnownSizes() {
  for (size_t i = 0; i < declared_.size(); ++i) model_.graph->inputs()[i]->facts().shape = std::move(declared_[i]);
}

Dim KnownSizes::addSymbol(const std::string& name) {
  std::string own = cat(name, '_', namesakes_.size());
  while (!takenNames_.insert(own).second) own += '_';
  const Dim symbol = Dim::symbol(own);
  namesakes_.emplace(symbol, Namesake{name, namesakes_.size(), symbol});
  sharesNames_ = true;
  return symbol;
}

void KnownSizes::infer(const Schemas* schemas) {
  // Each round simplifies the sizes further on, which may bring another demand into view.
  constexpr int kMaxRounds = 8;
  const std::vector<Value*>& inputs = model_.graph->inputs();
  inferFacts(model_, schemas);
  if (std::ranges::all_of(inputs, [](const Value* input) { return input->facts().staticShape().has_value(); })) return;
  const std::vector<const Node*> nodes = nodesThatRun(*model_.graph);
  for (int round = 0; sharesNames_ && round < kMaxRounds; ++round) {
    for (const Node* node : nodes) learnEqualities(*node);
    quotients_.clear();
    otherRatios_.clear();
    if (replacements_.empty()) break;
    for (Value* input : inputs) {
      if (!input->shape()) continue;
      for (Dim& size : *input->facts().shape) size = resolved(size);
    }
    for (auto& [symbol, namesake] : namesakes_) namesake.size = resolved(namesake.size);
    replacements_.clear();
    inferFacts(model_, schemas);
  }
  for (const Node* node : nodes) learnNonZero(*node);
  for (const Value* input : inputs) {
    for (const Dim& size : input->shape().value_or(Dims())) {
      if (symbolsIn(size) == Dims{size}) inputSymbols_.insert(size);
    }
  }
}

Dim KnownSizes::resolved(Dim size) const {
  for (bool changed = !replacements_.empty(); changed;) {
    changed = false;
    for (const Dim& symbol : symbolsIn(size)) {
      const auto found = replacements_.find(symbol);
      if (found == replacements_.end()) continue;
      size = substitute(size, symbol, found->second);
      changed = true;
    }
  }
  return size;
}

void KnownSizes::learnEqualities(const Node& node) {
  const auto demandAxes = [&](int64_t first, int64_t second) {
    const auto left = node.input(0).facts().dim(first), right = node.input(1).facts().dim(second);
    if (left && right) demandEqual(*left, *right);
  };
  const bool broadcasts = node.is(Op::MatMul) || node.is(Op::Expand) || hasTrait(node, kElementwise);
  if (broadcasts && !quotients_.empty()) learnFromHeads(node);
  if (node.is(Op::MatMul) || node.is(Op::MatMulInteger)) {
    demandAxes(-1, node.input(1).rank() == 1 ? 0 : -2);
  } else if (node.is(Op::Gemm)) {
    demandAxes(node.attributes().getFlag("transA", false) ? 0 : 1, node.attributes().getFlag("transB", false) ? 1 : 0);
  } else if (node.is(Op::Attention)) {
    demandAxes(0, 0);
  } else if (node.is(Op::Reshape)) {
    learnFromReshape(node);
  } else if (node.is(Op::Concat) && node.output().shape()) {
    const Dims& whole = *node.output().shape();
    const int64_t joined = read<AxisParams>(node).axis;
    for (const Value* part : node.inputs()) {
      for (int64_t axis = 0; axis < part->rank().value_or(0); ++axis) {
        if (axis != joined) demandEqual(whole[axis], (*part->shape())[axis]);
      }
    }
  }
}

void KnownSizes::learnFromReshape(const Node& reshape) {
  if (!reshape.input(0).shape() || !reshape.output().shape()) return;
  const Dim count = product(*reshape.input(0).shape());
  Dims sizes = *reshape.output().shape();
  const std::optional<size_t> open = openAxis(reshape);
  if (!open) {
    learnFromBroadcasts(*reshape.input(0).shape(), sizes);
    return demandEqual(count, product(sizes));
  }
  const Dim quotient = std::exchange(sizes[*open], 1);
  constexpr size_t kMaxQuotients = 16;
  const bool isNew = std::ranges::count(quotients_, quotient, &Quotient::size) == 0;
  if (quotient * product(sizes) != count && isNew && quotients_.size() < kMaxQuotients)
    quotients_.push_back({quotient, count, product(sizes), *reshape.input(0).shape(), sizes, *open});
}

/// Both shapes have equally many elements. Broadcasting only enlarges a size, so if that is all that tells them apart,
/// it has enlarged none.
void KnownSizes::learnFromBroadcasts(const Dims& from, const Dims& to) {
  size_t lead = 0;
  while (lead < std::min(from.size(), to.size()) && !from[lead].isConstant() && !to[lead].isConstant() &&
         broadcast(from[lead], to[lead]) == from[lead])
    ++lead;
  const auto rest = [&](const Dims& shape) {
    return product(Dims(shape.begin() + static_cast<int64_t>(lead), shape.end()));
  };
  if (!rest(from).isConstant() || rest(from) != rest(to)) return;
  for (size_t axis = 0; axis < lead; ++axis) {
    for (const Dim& symbol : symbolsIn(from[axis])) {
      if (broadcast(from[axis], symbol) == from[axis]) demandEqual(broadcast(to[axis], symbol), to[axis]);
    }
    // An earlier -1 that is at least this size, and was broadcast to it, is this size.
    for (const Quotient& earlier : quotients_) {
      if (earlier.from != from && broadcast(from[axis], earlier.size) == from[axis] && from[axis] != to[axis])
        learnFromBroadcasts(earlier.from, withSize(earlier.to, earlier.open, to[axis]));
    }
  }
}

/// An exporter may cut x tokens into heads by a namesake y, which leaves n * x / y of them. Where those broadcast to n,
/// y is x or n * x. Two such numbers, as those of the queries and of the keys, leave only the first.
void KnownSizes::learnFromHeads(const Node& node) {
  for (const Value* input : node.inputs()) {
    for (int64_t back = node.is(Op::MatMul) ? 3 : 1; input != nullptr && back <= input->rank(); ++back) {
      const auto heads = std::ranges::find(quotients_, *input->facts().dim(-back), &Quotient::size);
      const std::optional<Dim> wanted = node.output().facts().dim(-back);
      if (heads == quotients_.end() || !wanted || !wanted->isConstant()) continue;
      for (const Dim& x : symbolsIn(heads->count)) {
        for (const Dim& y : symbolsIn(heads->rest)) {
          if (x == y || heads->count * y != *wanted * heads->rest * x) continue;
          if (otherRatios_.emplace(x - y, *wanted).first->second != *wanted) demandEqual(x, y);
        }
      }
    }
  }
}

void KnownSizes::demandEqual(const Dim& left, const Dim& right) {
  if (left == right) return;
  Dim gap = left - right;
  for (const auto& [quotient, count, rest, from, to, open] : quotients_) {
    const std::optional<Dim> factor = right.isConstant() ? exactDiv(left, quotient) : std::nullopt;
    if (factor && factor->isConstant()) gap = *factor * count - rest * right;
    if (left == quotient && right.isConstant()) learnFromBroadcasts(from, withSize(to, open, right));
  }
  gap = resolved(gap);
  Dims symbols = symbolsIn(gap);
  std::erase_if(symbols, [&](const Dim& symbol) { return !namesakes_.contains(symbol); });
  std::ranges::sort(symbols, {}, [&](const Dim& symbol) { return namesakes_.at(symbol).order; });
  for (auto later = symbols.rbegin(); later != symbols.rend(); ++later) {
    Dim others = 1;
    for (const Dim& other : symbols) {
      if (other == *later || namesakes_.at(other).name != namesakes_.at(*later).name) continue;
      const Dim size = resolved(namesakes_.at(other).size);
      if (learnFromPair(gap, size, *later) || learnBroadcast(gap, *later, size)) return;
      others = broadcast(others, size);
    }
    if (!others.isConstant() && (learnFromPair(gap, others, *later) || learnBroadcast(gap, *later, others))) return;
  }
}

/// `gap` is 0. Does that make the dimension of the symbol `second` equal to `first`?
bool KnownSizes::learnFromPair(const Dim& gap, const Dim& first, const Dim& second) {
  const Dim size = resolved(namesakes_.at(second).size);
  // One that broadcasts to `first` becomes it when its symbol does.
  if (occursIn(second, first) || substitute(size, second, first) != first || !isMultipleOf(gap, size - first))
    return false;
  return replacements_.emplace(second, first).second;
}

/// `gap` is 0. Does that make the symbol's dimension 1 or equal to `whole`, as that of a mask is?
bool KnownSizes::learnBroadcast(const Dim& gap, const Dim& symbol, const Dim& whole) {
  if (namesakes_.at(symbol).size != symbol || occursIn(symbol, whole)) return false;
  if (!isMultipleOf(gap, broadcast(whole, symbol) - whole)) return false;
  const Dim free = addSymbol(namesakes_.at(symbol).name);
  return replacements_.emplace(symbol, namesakes_.at(free).size = min(free + 1, whole)).second;
}

/// ONNX Runtime refuses a convolution without windows, and a -1 beside a size of 0.
void KnownSizes::learnNonZero(const Node& node) {
  const bool convolves = node.is(Op::Conv) || node.is(Op::FusedConv);
  const std::optional<size_t> open = node.is(Op::Reshape) ? openAxis(node) : std::nullopt;
  if ((!convolves && !open) || !node.output().shape()) return;
  const Dims& shape = *node.output().shape();
  for (size_t axis = convolves ? 2 : 0; axis < shape.size(); ++axis) {
    if (axis != open && !shape[axis].isConstant()) nonZero_.insert(shape[axis]);
  }
}

bool KnownSizes::isNeverZero(const Dim& size) const {
  return nonZero_.contains(size) || isPositiveIf(size, [&](const Dim& symbol) { return nonZero_.contains(symbol); });
}

bool KnownSizes::isZeroOnlyForEmptyInputs(const Dim& size) const {
  return nonZero_.contains(size) || isPositiveIf(size, [&](const Dim& symbol) {
           return nonZero_.contains(symbol) || inputSymbols_.contains(symbol);
         });
}

}  // namespace onnxfold
