#include <algorithm>

#include "core/base/checked.h"
#include "core/ops/index_params.h"
#include "core/ops/permutation.h"
#include "passes/lower/decompositions.h"

namespace onnxfold::lower {
namespace {

using enum Op;

Term flattened(const Term& x) { return x.reshape({x.count(0, x.rank())}); }

/// For each index of a GatherElements or a ScatterElements, its place in the flattened data.
Term elementOffsets(Formula& f) {
  const Term data = f[0], indices = f[1].cast(ElementType::Int64);
  const int64_t along = f.params<AxisParams>().axis;
  Term offsets = wrapIndices(indices, data.size(along)) * data.count(along + 1, data.rank());
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (axis != along && indices.shape()[axis] != 1)
      offsets = offsets + indices.positions(axis) * data.count(axis + 1, data.rank());
  }
  return offsets;
}

/// For each tuple of a GatherND or a ScatterND, its row in the data seen as a list of slices.
Term tupleRows(Formula& f, int64_t batchAxes) {
  const Term data = f[0], indices = f[1];
  const int64_t end = batchAxes + indices.staticSize(-1);
  if (end == batchAxes) unsupported("its tuples are empty");
  Term rows = f.integer(0);
  if (batchAxes > 0) {
    // Counted so, it also does what ONNX Runtime does where the indices have several batches for each of the data.
    const Term tuples = indices.count(0, indices.rank() - 1), batches = data.count(0, batchAxes);
    const Term all =
        f(Range, {f.integer(0), tuples.squeeze({0}), f.integer(1)}) / (tuples / where(less(batches, 1), 1, batches));
    rows = all.reshape({indices.sizes(0, indices.rank() - 1), f.ints({1})});
  }
  for (int64_t axis = batchAxes; axis < end; ++axis) {
    const Term own = wrapIndices(indices.slice(-1, axis - batchAxes, axis - batchAxes + 1), data.size(axis));
    rows = axis == 0 ? own : rows * data.size(axis) + own;
  }
  return rows.squeeze({-1});
}

Term asSlices(const Term& data, int64_t indexedAxes) {
  return data.reshape({data.count(0, indexedAxes), data.sizes(indexedAxes, data.rank())});
}

/// Puts `updates`, [count, …], into these rows of `data`, [size, …], by comparing each row with each index.
Term scatterRows(Formula& f, const Term& data, const Term& rows, const Term& updates) {
  constexpr int64_t kMaxPairs = 1 << 26;
  const Op reduction = f.params<ScatterParams>().reduction;
  const int64_t size = data.staticSize(0), count = rows.staticSize(0);
  if (count == 0) return data;
  const Term counted = f(Range, {f.integer(0), f.integer(size), f.integer(1)});
  if (checkedMul(reduction == Identity ? size : elementCount(data.staticShape()), count) > kMaxPairs ||
      reduction == Mean)
    unsupported("comparing each place with each index would take too much memory");
  const Term hits = equal(counted.unsqueeze({1}), rows);
  if (reduction == Identity) {
    // The last update of a row wins. Floats hold these numbers exactly, and every opset can reduce them.
    const Term numbers = f(Range, {f.integer(size), f.integer(size + count), f.integer(1)}).cast(ElementType::Float);
    if (size + count > (1 << 24)) unsupported("it has too many rows");
    const Term sources =
        where(hits, numbers, counted.unsqueeze({1}).cast(ElementType::Float)).reduce(ReduceMax, {1}, false);
    return f.concat({data, updates}, 0).gather(0, sources.cast(ElementType::Int32));
  }
  const Ints all = identityPerm(data.rank() + 1);
  const Term idle = reduction == Max || reduction == Min ? data.unsqueeze({1}) : data.like(*opInfo(reduction).neutral);
  const Term terms = where(hits.unsqueeze({all.begin() + 2, all.end()}), updates, idle);
  return binary(reduction, data,
                terms.reduce(reduction == Add   ? ReduceSum
                             : reduction == Mul ? ReduceProd
                             : reduction == Max ? ReduceMax
                                                : ReduceMin,
                             {1}, false));
}

/// Indices that are constant need no search at run time.
Results scatterByGather(Formula& f) {
  const Tensor* tuples = f.node().constantInput(1);
  if (tuples == nullptr || f.params<ScatterParams>().reduction != Identity || tuples->dim(-1) == 0) return {};
  const int64_t depth = tuples->dim(-1), count = tuples->size() / depth;
  const Term data = asSlices(f[0], depth);
  const Ints numbers = tuples->toInts();
  Ints sources = identityPerm(data.staticSize(0));
  for (int64_t i = 0; i < count; ++i) {
    int64_t row = 0;
    for (int64_t axis = 0; axis < depth; ++axis)
      row = row * f[0].staticSize(axis) + normalizeAxis(numbers[i * depth + axis], f[0].staticSize(axis));
    sources[row] = std::ssize(sources) + i;
  }
  const Term updates = f[2].reshape({f.ints({count}), data.sizes(1, data.rank())});
  return f.concat({data, updates}, 0).gather(0, f.ints(sources)).reshape({f[0].sizes(0, f[0].rank())});
}

Results scatterTuples(Formula& f) {
  const Term data = asSlices(f[0], f[1].staticSize(-1)), rows = flattened(tupleRows(f, 0));
  return scatterRows(f, data, rows, f[2].reshape({rows.size(0), data.sizes(1, data.rank())}))
      .reshape({f[0].sizes(0, f[0].rank())});
}

Results scatterElements(Formula& f) {
  Attributes attributes;
  attributes.setString("reduction", f.node().attributes().getString("reduction", "none"));
  const Term tuples = flattened(elementOffsets(f)).unsqueeze({1});
  return f.with(ScatterND, {flattened(f[0]), tuples, flattened(f[2])}, attributes)
      .reshape({f[0].sizes(0, f[0].rank())});
}

/// Constant indices, in runs that count up.
Results gatherBySlices(Formula& f) {
  constexpr size_t kMaxRuns = 256;
  const Tensor* indices = f.node().constantInput(1);
  if (indices == nullptr) unsupported("its indices are computed at run time");
  const Term x = f[0];
  const int64_t axis = f.params<AxisParams>().axis;
  const Ints picks = indices->toInts();
  std::vector<Term> runs;
  for (size_t first = 0, end = 1; first < picks.size() && runs.size() <= kMaxRuns; first = end++) {
    while (end < picks.size() && picks[end] == picks[end - 1] + 1 && picks[end] != 0) ++end;
    runs.push_back(x.slice(axis, picks[first], picks[end - 1] == -1 ? INT64_MAX : picks[end - 1] + 1));
  }
  if (runs.size() > kMaxRuns) unsupported("it would take over ", kMaxRuns, " Slices");
  return (runs.empty() ? x.slice(axis, 0, 0) : f.concat(runs, axis))
      .reshape({x.sizes(0, axis), f.ints(indices->shape()), x.sizes(axis + 1, x.rank())});
}

/// Each place of the cache reads itself or the update that lands on it.
Results updateCache(Formula& f) {
  const auto params = f.params<TensorScatterParams>();
  const Term cache = f[0].move(params.axis, 1), update = f[1].move(params.axis, 1);
  const Term size = cache.size(1), length = update.size(1),
             places = f(Range, {f.integer(0), size.squeeze({0}), f.integer(1)});
  Term offsets = f.has(2) ? places - f[2].unsqueeze({1}) : places;
  if (params.circular) offsets = binary(Mod, offsets, size);
  const Term entries = f(Range, {f.integer(0), cache.size(0).squeeze({0}), f.integer(1)}).unsqueeze({1});
  const Term isNew = binary(And, less(-1, offsets), less(offsets, length));
  const Term sources = entries * (size + length) + where(isNew, offsets + size, places);
  return asSlices(f.concat({cache, update}, 1), 2).gather(0, sources).move(1, params.axis);
}

Results oneHot(Formula& f) {
  const auto params = f.params<OneHotParams>();
  const Term depth = f[1].cast(ElementType::Int64).reshapeTo({}),
             given = f[0].cast(ElementType::Int64).unsqueeze({params.axis});
  const Ints after = identityPerm(given.rank() - params.axis);
  const Term classes = f(Range, {f.integer(0), depth, f.integer(1)}).unsqueeze({after.begin() + 1, after.end()});
  return f[2].gather(0,
                     equal(params.countsFromEnd ? wrapIndices(given, depth) : given, classes).cast(ElementType::Int32));
}

Results triangle(Formula& f) {
  const Term x = f[0], diagonal = f.has(1) ? x.positions(-2) + f[1] : x.positions(-2);
  const Term isDropped =
      f.params<TriluParams>().upper ? less(x.positions(-1), diagonal) : less(diagonal, x.positions(-1));
  return x.type() == ElementType::Bool ? binary(And, isDropped.apply(Not), x) : where(isDropped, 0, x);
}

Results reverseSequence(Formula& f) {
  const int64_t time = f.params<ReverseSequenceParams>().batchFirst ? 1 : 0;
  const Term x = f[0], table = x.move(time, 0),
             steps = f(Range, {f.integer(0), x.size(time).squeeze({0}), f.integer(1)}).unsqueeze({1});
  const Term entries = f(Range, {f.integer(0), table.size(1).squeeze({0}), f.integer(1)});
  const Term sources = where(less(steps, f[1]), f[1] - 1 - steps, steps) * table.size(1) + entries;
  return asSlices(table, 2).gather(0, sources).move(0, time);
}

}  // namespace

Term wrapIndices(const Term& indices, const Term& size) {
  if (indices->facts().range.low >= 0) return indices;
  return indices + less(indices, 0).cast(indices.type()) * size.reshapeTo({}).cast(indices.type());
}

void addIndexing(Decompositions& table) {
  table.add({GatherElements}, [](Formula& f) -> Results { return flattened(f[0]).gather(0, elementOffsets(f)); });
  table.add({GatherND}, [](Formula& f) -> Results {
    const int64_t batchAxes = f.params<GatherNdParams>().batchDims;
    return asSlices(f[0], batchAxes + f[1].staticSize(-1)).gather(0, tupleRows(f, batchAxes));
  });
  table.add({Gather}, gatherBySlices);
  table.add({Scatter, ScatterElements}, scatterElements);
  table.add({ScatterND}, scatterByGather);
  table.add({ScatterND}, scatterTuples);
  table.add({TensorScatter}, updateCache);
  table.add({OneHot}, oneHot);
  table.add({Trilu}, triangle);
  table.add({ReverseSequence}, reverseSequence);
  table.add({EyeLike}, [](Formula& f) -> Results {
    const double diagonal = static_cast<double>(f.params<EyeParams>().diagonal);
    return equal(f[0].positions(0) + diagonal, f[0].positions(1)).cast(f.result().type());
  });
  // Before opset 11 it finds only the largest.
  table.add({TopK}, [](Formula& f) -> Results {
    const auto params = f.params<TopKParams>();
    if (params.largest || !isFloating(f[0].type())) return {};
    NodeDraft draft = f.draft(TopK, {-f[0], f.ints({params.count})});
    draft.attributes.setInt("axis", params.axis);
    draft.outputs = 2;
    const Node& top = f.addNode(std::move(draft));
    return {-Term(f, top.output(0)), &top.output(1)};
  });
}

}  // namespace onnxfold::lower
