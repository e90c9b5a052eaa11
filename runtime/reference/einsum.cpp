#include <algorithm>
#include <map>

#include "core/ops/math_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

/// Einsum contracts its operands one after the other, each time by a batched matrix product.
namespace onnxfold::reference {
namespace {

struct Term {
  Tensor tensor;
  Ints labels;
};

bool contains(const Ints& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

/// The labels that are, or are not, among `others`; each once.
Ints filtered(const Ints& labels, const Ints& others, bool among) {
  Ints result;
  for (const int64_t label : labels) {
    if (contains(others, label) == among && !contains(result, label)) result.push_back(label);
  }
  return result;
}

/// The size that each label's axes broadcast to.
Shape sizesOf(const Ints& labels, const std::vector<Term>& terms) {
  Shape sizes;
  for (const int64_t label : labels) {
    Shape size;
    for (const Term& term : terms) {
      for (size_t axis = 0; axis < term.labels.size(); ++axis) {
        if (term.labels[axis] == label) size = broadcastShape(size, {term.tensor.shape()[axis]});
      }
    }
    require(!size.empty(), "a label of the output is in no input");
    sizes.push_back(size[0]);
  }
  return sizes;
}

/// One axis for each group of labels. A label that the term repeats picks the diagonal.
Tensor arrange(const Term& term, std::initializer_list<Ints> groups, const std::vector<Term>& all) {
  const Ints dense = broadcastStrides(term.tensor.shape(), term.tensor.shape());
  Ints labels, merged;
  for (const Ints& group : groups) {
    labels = joined(labels, group);
    merged.push_back(elementCount(sizesOf(group, all)));
  }
  Ints strides(labels.size());
  for (size_t axis = 0; axis < term.labels.size(); ++axis) {
    strides[std::find(labels.begin(), labels.end(), term.labels[axis]) - labels.begin()] += dense[axis];
  }
  return stridedCopy(term.tensor, sizesOf(labels, all), strides).reshaped(merged);
}

/// Sums over the labels that both have and that are not needed later.
Term contract(const Term& a, const Term& b, const Ints& needed, const std::vector<Term>& all) {
  const Ints shared = filtered(a.labels, b.labels, true);
  const Ints batch = filtered(shared, needed, true), depth = filtered(shared, needed, false);
  const Ints rows = filtered(a.labels, shared, false), columns = filtered(b.labels, shared, false);
  const Ints labels = joined(joined(batch, rows), columns);
  const Tensor product = matrixProduct(arrange(a, {batch, rows, depth}, all), arrange(b, {batch, depth, columns}, all));
  return {product.reshaped(sizesOf(labels, all)), labels};
}

void einsum(Call& call) {
  const auto params = call.params<EinsumParams>();
  require(filtered(params.output, {}, false) == params.output, "the output repeats a label");
  std::vector<Term> terms;
  terms.reserve(call.inputCount());
  for (size_t i = 0; i < call.inputCount(); ++i) terms.push_back({call.input(i), params.inputs[i]});
  std::map<int64_t, size_t> lastUse;
  for (size_t i = 0; i < terms.size(); ++i) {
    for (const int64_t label : terms[i].labels) lastUse[label] = i;
  }
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Ints needed = params.output;
    for (const auto& [label, last] : lastUse) {
      if (last > i) needed.push_back(label);
    }
    result = contract(result, terms[i], needed, terms);
  }
  const Tensor sums =
      foldAxes(Op::Add, arrange(result, {params.output, filtered(result.labels, params.output, false)}, terms), {1});
  call.give(castTo(sums, call.input(0).type()).reshaped(sizesOf(params.output, terms)));
}

}  // namespace

void addEinsumKernels(KernelTable& table) { table.add({Op::Einsum}, einsum); }

}  // namespace onnxfold::reference
