#include "passes/layout/region.h"

#include "passes/layout/transposes.h"

namespace onnxfold::layout {
namespace {

using namespace match;

constexpr int64_t kForbidden = int64_t{1} << 32;

bool isInsideQuantizedGroup(const Node* producer, const Node* reader) {
  if (producer == nullptr || reader == nullptr) return false;
  return isDequantize(producer) || (isQuantize(reader) && readsDequantized(*producer));
}

/// The target of a Reshape that can stand for the Transpose and then merges with the one before it.
std::optional<Ints> joinsReshape(const Value& value, const Ints& perm) {
  const Node* producer = value.producer();
  if (producer == nullptr || !hasTrait(*producer, kReshaping) ||
      !opsetHas(*producer, Op::Reshape, Feature::ComputedParams))
    return std::nullopt;
  return asReshape(value, perm);
}

/// The perm of a reader that is a Transpose in the value's own graph.
std::optional<Ints> permOfReader(const Value& value, const Use& use) {
  return use.node != nullptr && use.node->graph() == value.graph() ? permOf(use.node) : std::nullopt;
}

}  // namespace

Region::Region(std::vector<const Transposable*> members, Ints perm)
    : members_(std::move(members)), perm_(std::move(perm)) {
  for (const Transposable* member : members_) nodes_.insert(member->node);
  Operands entries;
  std::unordered_map<const Value*, std::pair<size_t, const Node*>> readers;
  for (const Transposable* member : members_) {
    for (const size_t index : member->dataInputs) {
      const Value& input = member->node->input(index);
      if (contains(input.producer())) continue;
      auto& [reads, reader] = readers[&input];
      if (reads == 0) entries.push_back(&input);
      if (reads++ == 0 || isQuantize(member->node)) reader = member->node;
    }
  }
  for (const Value* value : entries) cost_ += costOfEntry(*value, readers[value].first, *readers[value].second);
  for (const Transposable* member : members_) {
    const Ints outputPerm = member->outputPerm(perm_);
    for (size_t i = 0; i < member->node->outputCount(); ++i) cost_ += costOfExit(member->node->output(i), outputPerm);
  }
}

int64_t Region::costOfEntry(const Value& value, size_t reads, const Node& reader) {
  const bool onlyReadHere = reads == value.uses().size();
  if (const std::optional<Ints> first = permOf(value.producer())) {
    const bool isInner = contains(value.producer()->input(0).producer());
    if (isInner) innerTransposes_.insert(value.producer());
    return (isInner || !isIdentity(permuted(*first, perm_)) ? 1 : 0) - (onlyReadHere ? 1 : 0);
  }
  if (isInsideQuantizedGroup(value.producer(), &reader)) return kForbidden;
  return onlyReadHere && joinsReshape(value, perm_) ? 0 : 1;
}

int64_t Region::costOfExit(const Value& value, const Ints& perm) {
  if (isIdentity(perm)) return 0;
  int64_t cancelled = 0;
  bool needsTranspose = false;
  for (const Use& use : value.uses()) {
    if (contains(use.node)) continue;
    if (const std::optional<Ints> next = permOfReader(value, use)) {
      if (*next == perm && !innerTransposes_.contains(use.node)) ++cancelled;
    } else if (isInsideQuantizedGroup(value.producer(), use.node)) {
      return kForbidden;
    } else {
      needsTranspose = true;
    }
  }
  // Counted once only: should the weight not take it after all, transposing back must not look like a gain.
  if (needsTranspose && !endsInWeight_ && denseLayerAfter(value, perm) != nullptr) {
    endsInWeight_ = true;
    return 0;
  }
  return (needsTranspose ? 1 : 0) - cancelled;
}

const Value& Region::enter(Patch& patch, const Value& value, const ValueMap& transposed) const {
  if (innerTransposes_.contains(value.producer())) {
    const Ints perm = permuted(permuted(inverse(perm_), *permOf(value.producer())), perm_);
    return addTranspose(patch, *transposed.at(&value.producer()->input(0)), perm);
  }
  if (const std::optional<Ints> target = joinsReshape(value, perm_)) return addReshape(patch, value, *target);
  return addMergedTranspose(patch, value, perm_);
}

void Region::leave(Patch& patch, const Value& value, const Value& transposed, const Ints& perm) const {
  const Ints back = inverse(perm);
  bool hasOtherReaders = false;
  for (const Use& use : value.uses()) {
    if (contains(use.node)) continue;
    if (const std::optional<Ints> next = permOfReader(value, use)) {
      patch.rewire(use.node->output(), addTranspose(patch, transposed, permuted(back, *next)));
    } else {
      hasOtherReaders = true;
    }
  }
  if (hasOtherReaders) patch.rewire(value, addTranspose(patch, transposed, back));
}

Outcome Region::transpose(Patch& patch) const {
  ValueMap transposed;
  for (const Transposable* member : members_) {
    const Node& node = *member->node;
    Operands inputs = node.inputs();
    // A member's result of one element may also be read as a plain number.
    for (const Value*& input : inputs) {
      if (input != nullptr && contains(input->producer())) input = transposed.at(input);
    }
    for (const size_t index : member->dataInputs) {
      const Value& input = node.input(index);
      if (!transposed.contains(&input)) transposed[&input] = &enter(patch, input, transposed);
      inputs[index] = transposed[&input];
    }
    const Node& result = member->addTransposed(patch, std::move(inputs), perm_);
    for (size_t i = 0; i < node.outputCount(); ++i) {
      transposed[&node.output(i)] = &result.output(i);
      leave(patch, node.output(i), result.output(i), member->outputPerm(perm_));
    }
  }
  return patch.done();
}

}  // namespace onnxfold::layout
