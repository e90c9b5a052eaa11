#include <algorithm>

#include "core/base/limits.h"
#include "core/ops/control_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"

/// Sequences and optionals.
namespace onnxfold::reference {
namespace {

void empty(Call& call) { call.give(Datum::sequence(call.params<SequenceParams>().type, {})); }

void construct(Call& call) {
  std::vector<Tensor> items = call.tensors();
  for (const Tensor& item : items) requireSameType(items[0], item);
  call.give(Datum::sequence(call.input(0).type(), std::move(items)));
}

void length(Call& call) { call.give(Tensor::of<int64_t>({}, {std::ssize(call.sequence(0).items)})); }

void at(Call& call) {
  const std::vector<Tensor>& items = call.sequence(0).items;
  call.give(items[normalizeIndex(call.integer(1), std::ssize(items))]);
}

void insert(Call& call) {
  Datum result = call.sequence(0);
  const Tensor& item = call.input(1);
  if (!result.items.empty()) requireSameType(result.items[0], item);
  const int64_t size = std::ssize(result.items), position = call.has(2) ? call.integer(2) : size;
  result.items.insert(result.items.begin() + (position == size ? size : normalizeIndex(position, size)), item);
  result.itemType = item.type();
  call.give(std::move(result));
}

void erase(Call& call) {
  Datum result = call.sequence(0);
  result.items.erase(result.items.begin() +
                     normalizeIndex(call.has(1) ? call.integer(1) : -1, std::ssize(result.items)));
  call.give(std::move(result));
}

void concat(Call& call) {
  const auto params = call.params<SequenceParams>();
  const std::vector<Tensor>& items = call.sequence(0).items;
  call.give(params.newAxis ? stack(items, params.axis) : concatenate(items, params.axis));
}

void countPieces(int64_t pieces) {
  if (pieces > limits::kLoopTrips) unsupported("it makes more than the limit of ", limits::kLoopTrips, " pieces");
}

Ints equalPieces(int64_t total, int64_t piece) {
  require(piece > 0, "the size of a piece must be positive, not ", piece);
  countPieces(total / piece);
  Ints sizes(total / piece, piece);
  if (total % piece != 0) sizes.push_back(total % piece);
  return sizes;
}

void split(Call& call) {
  const auto params = call.params<SequenceParams>();
  const Tensor &x = call.input(0), sizes = call.inputOr(1, 1);
  countPieces(sizes.size());
  std::vector<Tensor> items =
      splitAlong(x, params.axis, sizes.rank() > 0 ? sizes.toInts() : equalPieces(x.dim(params.axis), sizes.intAt(0)));
  if (!call.has(1) && !params.keepDims) {
    for (Tensor& item : items) item = sliceAt(item, params.axis, 0);
  }
  call.give(Datum::sequence(x.type(), std::move(items)));
}

void wrap(Call& call) { call.give(call.datum(0)); }

void hasElement(Call& call) { call.give(Tensor::scalar(ElementType::Bool, call.has(0))); }

void getElement(Call& call) {
  require(call.has(0), "the optional is empty");
  call.give(call.datum(0));
}

}  // namespace

void addSequenceKernels(KernelTable& table) {
  table.add({Op::SequenceEmpty}, empty);
  table.add({Op::SequenceConstruct}, construct);
  table.add({Op::SequenceLength}, length);
  table.add({Op::SequenceAt}, at);
  table.add({Op::SequenceInsert}, insert);
  table.add({Op::SequenceErase}, erase);
  table.add({Op::ConcatFromSequence}, concat);
  table.add({Op::SplitToSequence}, split);
  table.add({Op::Optional}, wrap);
  table.add({Op::OptionalHasElement}, hasElement);
  table.add({Op::OptionalGetElement}, getElement);
}

}  // namespace onnxfold::reference
