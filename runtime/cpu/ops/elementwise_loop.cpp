#include "runtime/cpu/ops/elementwise_loop.h"

#include <algorithm>
#include <utility>

namespace onnxfold::cpu {
namespace {

constexpr int64_t kBlockFloats = 1024;
constexpr int64_t kRepeats = BlockOperand::kRepeats;
/// Each of a group's nodes and converted sources leaves at most one term alive.
constexpr int kMaxTemporaries = 40;

int64_t temporaryPitch(int64_t columns) { return (columns + kRepeats - 1) / kRepeats * kRepeats; }

Tensor reordered(const Tensor& constant, const Layout& layout) {
  if (constant.size() == 1) return Tensor::of({kRepeats}, Floats(kRepeats, constant.values<float>()[0]));
  const Layout given = Layout::dense(ElementType::Float, constant.shape());
  if (given.matches(layout)) return constant;
  const LoopNest nest(layout.shape, layout.order(), {given.strides});
  const std::span<const float> values = constant.values<float>();
  Floats result(values.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = values[nest.offsetsAt(static_cast<int64_t>(i))[0]];
  return Tensor::of({constant.size()}, result);
}

/// How many of the innermost axes every operand walks with one stride.
size_t mergeableAxes(const std::vector<Ints>& strides, const Shape& shape, const Ints& order) {
  int64_t columns = 1, innermost = -1;
  size_t count = 0;
  for (; count < order.size(); ++count) {
    const int64_t axis = order[order.size() - 1 - count];
    if (shape[axis] == 1) continue;
    if (innermost < 0) innermost = axis;
    const auto continues = [&](const Ints& own) {
      return own[innermost] <= 1 && own[axis] == own[innermost] * columns;
    };
    if (!std::ranges::all_of(strides, continues)) break;
    columns *= shape[axis];
  }
  return count;
}

template <class T>
void repeatRow(const BlockOperand& operand, int64_t row, void* room) {
  std::fill_n(static_cast<T*>(room) + row * kRepeats, kRepeats,
              static_cast<const T*>(operand.data)[row * operand.pitch]);
}

/// Stores each row's one value kRepeats times.
BlockOperand repeated(const BlockOperand& operand, int64_t rows, int64_t elementSize, float* room) {
  for (int64_t row = 0; row < (operand.pitch == 0 ? 1 : rows); ++row) {
    if (elementSize == 1) repeatRow<uint8_t>(operand, row, room);
    if (elementSize == 2) repeatRow<uint16_t>(operand, row, room);
    if (elementSize == 4) repeatRow<float>(operand, row, room);
  }
  return {room, operand.pitch == 0 ? 0 : kRepeats, 0};
}

}  // namespace

struct ElementwiseLoop::Temporaries {
  alignas(64) float repeats[3][kBlockFloats];
  alignas(64) float terms[kMaxTemporaries][kBlockFloats];
};

ElementwiseLoop::ElementwiseLoop(Program program, Shape shape, Ints order, bool inPlace, Isa isa,
                                 const Lowering& lowering, Step& step)
    : program_(std::move(program)), shape_(std::move(shape)), order_(std::move(order)) {
  if (program_.terms[program_.result].isSource()) program_.apply(Function::Copy, {program_.result});
  program_.fuse();
  const auto isHalf = [&](const Value& value) {
    // The tile of a tile epilogue is not available yet.
    if (!lowering.isAvailable(value)) return false;
    const Layout layout = lowering.layoutOf(value);
    return layout.type == ElementType::Float16 && suitsElementwiseLoop(layout, shape_, order_);
  };
  program_.replaceSources([&](Program& program, const Value& value) {
    return isHalf(value) ? std::optional(program.apply(Function::WidenHalf, {program.read(value)})) : std::nullopt;
  });
  places_.resize(program_.terms.size());
  const std::vector<int> reads = program_.readCounts();
  for (int term = inPlace ? 1 : 0; term < program_.result; ++term) {
    if (reads[term] == 0 || !program_.terms[term].isSource()) continue;
    inMemory_.push_back(term);
    const Value* value = program_.terms[term].source.value;
    if (!value) continue;
    places_[term].index = static_cast<int>(step.inputs.size());
    step.inputs.push_back(isHalf(*value) ? Operand{value, lowering.layoutOf(*value)}
                                         : forElementwiseLoop(*value, shape_, order_, lowering));
  }
  if (inPlace) {
    places_[0].kind = places_[program_.result].kind = Place::Kind::Tile;
  } else {
    inMemory_.push_back(program_.result);
  }
  assignTemporaries(reads, isa);
}

void ElementwiseLoop::assignTemporaries(const std::vector<int>& reads, Isa isa) {
  std::vector<int> readsLeft = reads, vacant;
  int used = 0;
  for (int index = 0; index <= program_.result; ++index) {
    const Program::Term& term = program_.terms[index];
    if (reads[index] == 0 || term.isSource()) continue;
    passes_.push_back({blockFunction(isa, term.function), index});
    for (int operand : term.operands) {
      if (--readsLeft[operand] == 0 && places_[operand].kind == Place::Kind::Temporary) {
        vacant.push_back(places_[operand].index);
      }
    }
    if (index == program_.result) break;
    if (vacant.empty()) vacant.push_back(used++);
    if (used > kMaxTemporaries) unsupported("an elementwise group holds too many values at once");
    places_[index] = {Place::Kind::Temporary, vacant.back()};
    vacant.pop_back();
  }
}

/// Gives the term's strides over the loop's shape.
Ints ElementwiseLoop::bindMemory(int term, std::span<const Binding> inputs, const Binding* output) {
  Place& place = places_[term];
  if (place.index >= 0 || term == program_.result) {
    const Binding& binding = place.index >= 0 ? inputs[place.index] : *output;
    place.data = binding.host<std::byte>();
    place.elementSize = bitWidth(binding.layout.type) / 8;
    return binding.layout.broadcastTo(shape_).strides;
  }
  const ElementwiseGroup::Source& source = program_.terms[term].source;
  const Layout layout = Layout::ordered(ElementType::Float, source.shape, trailingOrder(order_, source.shape.size()));
  place.constant = reordered(source.constant.reshaped(source.shape), layout);
  place.data = reinterpret_cast<std::byte*>(const_cast<float*>(place.constant.values<float>().data()));
  return layout.broadcastTo(shape_).strides;
}

void ElementwiseLoop::prepare(std::span<const Binding> inputs, const Binding* output) {
  std::vector<Ints> strides;
  strides.reserve(inMemory_.size());
  for (int term : inMemory_) strides.push_back(bindMemory(term, inputs, output));
  const size_t columnAxes = output ? mergeableAxes(strides, shape_, order_) : std::min<size_t>(1, order_.size());
  const auto border = order_.end() - static_cast<int64_t>(columnAxes);
  const Ints rowOrder(order_.begin(), border), columnOrder(border, order_.end());
  rows_ = LoopNest(shape_, rowOrder, {}).size();
  columns_ = LoopNest(shape_, columnOrder, {}).size();
  for (size_t i = 0; i < strides.size(); ++i) {
    Place& place = places_[inMemory_[i]];
    place.rows = LoopNest(shape_, rowOrder, {strides[i]});
    place.repeats = columns_ > 1 && LoopNest(shape_, columnOrder, {strides[i]}).takeInnermost().strides[0] == 0;
    place.isScalar = program_.scalarAt(inMemory_[i]).has_value();
    const std::vector<LoopNest::Axis>& axes = place.rows.axes;
    joinsRows_ &= place.isScalar || (!place.repeats && axes.size() == 1 && axes[0].strides[0] == columns_);
  }
}

/// For how many rows from `row` on every operand keeps its pitch.
int64_t ElementwiseLoop::evenRowsFrom(int64_t row) const {
  int64_t count = rows_ - row;
  for (int term : inMemory_) {
    const std::vector<LoopNest::Axis>& axes = places_[term].rows.axes;
    if (axes.size() > 1) count = std::min(count, axes.back().size - row % axes.back().size);
  }
  return count;
}

// Inlined, since a result that comes back through memory stalls the copy of it.
[[gnu::always_inline]] inline BlockOperand ElementwiseLoop::locate(const Place& place, const Tile& block,
                                                                   Temporaries& temporaries) const {
  if (place.isScalar) return {place.data, 0, 0};
  if (place.kind == Place::Kind::Tile) return {block.data, block.pitch};
  if (place.kind == Place::Kind::Temporary) return {temporaries.terms[place.index], temporaryPitch(block.columns)};
  const std::vector<LoopNest::Axis>& axes = place.rows.axes;
  const int64_t pitch = axes.empty() ? 0 : axes.back().strides[0];
  const int64_t rowOffset = axes.size() > 1 ? place.rows.offsetsAt(block.row)[0] : block.row * pitch;
  const int64_t columnMask = place.repeats ? 0 : -1;
  return {place.data + (rowOffset + (block.column & columnMask)) * place.elementSize, pitch, columnMask};
}

void ElementwiseLoop::runBlock(const Tile& block) const {
  Temporaries temporaries;
  for (const Pass& pass : passes_) {
    const Program::Term& term = program_.terms[pass.term];
    const BlockOperand out = locate(places_[pass.term], block, temporaries);
    ElementwiseBlock work{
        {}, const_cast<void*>(out.data), out.pitch, block.rows, block.columns, term.alpha, term.beta, &term.bytes};
    for (size_t i = 0; i < term.operands.size(); ++i) {
      const Place& place = places_[term.operands[i]];
      work.operands[i] = locate(place, block, temporaries);
      if (place.repeats && !place.isScalar) {
        work.operands[i] = repeated(work.operands[i], block.rows, place.elementSize, temporaries.repeats[i]);
      }
    }
    pass.function(work);
  }
}

void ElementwiseLoop::run(Tile tile) const {
  if (tile.rows <= 0 || tile.columns <= 0) return;
  if (joinsRows_ && tile.columns == columns_ && tile.pitch == columns_) tile.columns *= std::exchange(tile.rows, 1);
  const int64_t width = std::min(tile.columns, kBlockFloats);
  const int64_t height = kBlockFloats / temporaryPitch(width);
  for (int64_t row = 0; row < tile.rows;) {
    const int64_t rows = std::min({height, tile.rows - row, evenRowsFrom(tile.row + row)});
    for (int64_t column = 0; column < tile.columns; column += width) {
      runBlock({tile.data ? tile.data + row * tile.pitch + column : nullptr, tile.pitch, tile.row + row, rows,
                tile.column + column, std::min(width, tile.columns - column)});
    }
    row += rows;
  }
}

}  // namespace onnxfold::cpu
