#include "runtime/cpu/ops/tile_epilogue.h"

#include "runtime/cpu/ops/elementwise_loop.h"

namespace onnxfold::cpu {

/// Term 0 of the program is what the kernel has computed so far.
struct TileEpilogue::State {
  /// The number of the only term that reads term 0, or 0.
  int soleReader() const {
    const std::vector<int> reads = program.readCounts();
    if (reads[0] != 1) return 0;
    for (int index = 1; index <= program.result; ++index) {
      const std::vector<int>& operands = program.terms[index].operands;
      if (reads[index] > 0 && std::ranges::find(operands, 0) != operands.end()) return index;
    }
    return 0;
  }

  /// The source that the sole reader adds, or null.
  const ElementwiseGroup::Source* addend() const {
    const Program::Term& sum = program.terms[soleReader()];
    if (sum.function != Function::Add) return nullptr;
    const Program::Term& other = program.terms[sum.operands[0] + sum.operands[1]];
    return other.isSource() ? &other.source : nullptr;
  }

  void dropSoleReader() { program.redirect(soleReader(), 0); }

  ElementwiseGroup group;
  Program program;
  Shape shape;
  Ints order;
  Isa isa;
  std::optional<ElementwiseLoop> loop;
};

GroupLimits groupLimits() { return {.hasInstruction = Program::hasInstruction}; }

TileEpilogue::TileEpilogue() = default;
TileEpilogue::TileEpilogue(TileEpilogue&&) noexcept = default;
TileEpilogue& TileEpilogue::operator=(TileEpilogue&&) noexcept = default;
TileEpilogue::~TileEpilogue() = default;

TileEpilogue::TileEpilogue(const Value& result, const Ints& order, const Lowering& lowering, const CpuContext& context,
                           const ActivationParams& own) {
  const ElementwiseGroup group = groupEpilogue(result, lowering, groupLimits(), own);
  state_ = std::make_unique<State>(State{group, Program(group), shapeOf(result), order, context.isa});
}

std::vector<float> TileEpilogue::takeBias() {
  const ElementwiseGroup::Source* source = empty() ? nullptr : state_->addend();
  if (!source || !source->constant || state_->order.empty()) return {};
  const int64_t axis = state_->order.back(), columns = state_->shape[axis];
  const int64_t ownAxis = axis + std::ssize(source->shape) - std::ssize(state_->shape);
  const int64_t size = source->constant.size();
  if (size != 1 && (ownAxis < 0 || source->shape[ownAxis] != size)) return {};
  std::vector<float> bias = source->constant.toFloats();
  if (size == 1) bias = std::vector<float>(columns, bias[0]);
  state_->dropSoleReader();
  return bias;
}

const Value* TileEpilogue::takeResidual() {
  const ElementwiseGroup::Source* source = empty() ? nullptr : state_->addend();
  if (!source || !source->value || source->shape != state_->shape) return nullptr;
  state_->dropSoleReader();
  return source->value;
}

std::optional<Clamp> TileEpilogue::takeClamp() {
  if (empty()) return std::nullopt;
  const Program::Term& term = state_->program.terms[state_->soleReader()];
  if (term.function != Function::Clip) return std::nullopt;
  state_->dropSoleReader();
  return Clamp{term.alpha, term.beta};
}

bool TileEpilogue::empty() const { return !state_ || state_->program.result == 0; }

const Value& TileEpilogue::output() const { return *state_->group.output; }

void TileEpilogue::addTo(Step& step, const Lowering& lowering) {
  if (!state_) return;
  step.nodes.insert(step.nodes.end(), state_->group.nodes.begin(), state_->group.nodes.end());
  if (!empty()) state_->loop.emplace(state_->program, state_->shape, state_->order, true, state_->isa, lowering, step);
}

void TileEpilogue::prepare(std::span<const Binding> inputs) {
  if (!empty()) state_->loop->prepare(inputs, nullptr);
}

void TileEpilogue::apply(const Tile& tile) const {
  if (!empty()) state_->loop->run(tile);
}

}  // namespace onnxfold::cpu
