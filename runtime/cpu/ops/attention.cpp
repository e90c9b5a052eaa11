#include "runtime/cpu/ops/attention.h"

#include <numeric>

#include "core/base/checked.h"
#include "runtime/backend/rebindable_kernel.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/product_split.h"
#include "runtime/plan/attention_pattern.h"

namespace onnxfold::cpu {
namespace {

Binding bindingOf(const AttentionPlan::Stack& stack, const KernelBindings& bindings) {
  Binding binding = stack.operand.in(stack.isOutput ? bindings.outputs : bindings.inputs);
  binding.layout = stack.view;
  return binding;
}

/// A stack of matrices in memory.
struct BoundStack {
  BoundStack() = default;
  BoundStack(const AttentionPlan::Stack& stack, const KernelBindings& bindings)
      : data(bindingOf(stack, bindings).host<std::byte>()), elementSize(bitWidth(stack.view.type) / 8) {
    const Layout& view = stack.view;
    const int64_t rank = std::ssize(view.shape);
    heads = LoopNest(view.shape, axisRange(0, rank - 2), {view.strides});
    rows = view.shape[rank - 2];
    columns = view.shape[rank - 1];
    rowStride = rows > 1 ? view.strides[rank - 2] : 0;
    columnStride = view.strides[rank - 1];
  }

  void* at(int64_t head, int64_t row) const {
    return data + (heads.offsetsAt(head)[0] + row * rowStride) * elementSize;
  }
  float* floatsAt(int64_t head, int64_t row) const { return static_cast<float*>(at(head, row)); }
  HeadMatrix matrix(int64_t head) const { return {floatsAt(head, 0), rowStride, columnStride, columns}; }
  /// Neighbouring heads that lie evenly apart.
  LoopNest::Axis nearestHeads() const { return heads.axes.empty() ? LoopNest::Axis() : heads.axes.back(); }

  std::byte* data = nullptr;
  int64_t elementSize = 0;
  LoopNest heads;
  int64_t rows = 0, columns = 0, rowStride = 0, columnStride = 0;
};

int64_t scratchFloatsOf(const AttentionPlan& plan) {
  return AttentionBlock::scratchFloats(plan.keys.view.shape.back(), plan.values.view.shape.back());
}

class AttentionKernel final : public RebindableKernel {
 public:
  AttentionKernel(AttentionPlan plan, const CpuContext& context) : plan_(std::move(plan)), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    queries_ = {plan_.queries, bindings};
    keys_ = {plan_.keys, bindings};
    values_ = {plan_.values, bindings};
    result_ = {plan_.result, bindings};
    masks_.clear();
    for (const AttentionPlan::Mask& mask : plan_.masks) masks_.emplace_back(mask.stack, bindings);
    stackSharingHeads();
    copies_.clear();
    scratch_ = bindings.scratch.host<float>();
    for (const AttentionPlan::KvAppend& append : plan_.appends) {
      Binding target = bindingOf(append.present, bindings);
      for (const AttentionPlan::Stack* source : {&append.past, &append.fresh}) {
        if (source->operand) appendRows(bindingOf(*source, bindings), target, bindings);
      }
    }
  }

  void run() override {
    for (const std::unique_ptr<Kernel>& copy : copies_) copy->run();
    const int64_t blocks = ceilDiv(queries_.rows, blockRows_), count = queries_.heads.size() / group_ * blocks;
    // Few queries take as long as reading the keys and values does.
    const int64_t rows = std::clamp(queries_.rows, AttentionBlock::kMaxThinQueries, blockRows_);
    const int64_t blockWork = rows * keys_.rows * (keys_.columns + values_.columns);
    runTasks(context_, count, nanosecondsFor(static_cast<double>(count * blockWork)), [&](int64_t index, int worker) {
      runBlock(index / blocks * group_, index % blocks * blockRows_, worker);
    });
  }

 private:
  /// With one query each, heads that share their keys and values become the rows of one block, which reads them once.
  void stackSharingHeads() {
    if (queries_.rows > 1 || keys_.columnStride != 1 || values_.columnStride != 1) return;
    std::vector<BoundStack*> stacks = {&queries_, &result_};
    for (BoundStack& mask : masks_) stacks.push_back(&mask);
    const auto sharing = [](const LoopNest::Axis& heads) { return heads.strides[0] == 0 ? heads.size : 1; };
    group_ = std::gcd(sharing(keys_.nearestHeads()), sharing(values_.nearestHeads()));
    for (const BoundStack* stack : stacks) group_ = std::gcd(group_, stack->nearestHeads().size);
    for (BoundStack* stack : stacks) stack->rowStride = stack->nearestHeads().strides[0];
    queries_.rows = group_;
    blockRows_ = AttentionBlock::kMaxThinQueries;
    if (plan_.causalOffset >= 0) keys_.rows = std::min(keys_.rows, plan_.causalOffset + 1);
  }

  /// Moves `target` past the rows that are copied.
  void appendRows(const Binding& source, Binding& target, const KernelBindings& bindings) {
    const size_t rowAxis = source.layout.shape.size() - 2;
    target.layout.shape = source.layout.shape;
    copies_.push_back(makeCpuCopy(context_));
    copies_.back()->prepare({{&source, 1}, {&target, 1}, {}, bindings.weights});
    target.offset += source.layout.shape[rowAxis] * target.layout.strides[rowAxis] * sizeof(float);
  }

  void runBlock(int64_t head, int64_t query, int worker) const {
    AttentionMask masks[AttentionPattern::kMaxMasks];
    for (size_t i = 0; i < masks_.size(); ++i) {
      masks[i] = {plan_.masks[i].kind, plan_.masks[i].fill, masks_[i].at(head, query), masks_[i].rowStride,
                  masks_[i].columnStride};
    }
    attend(context_.isa, {.queries = queries_.floatsAt(head, query),
                          .queryStride = queries_.rowStride,
                          .queryCount = std::min(blockRows_, queries_.rows - query),
                          .keys = keys_.matrix(head),
                          .values = values_.matrix(head),
                          .keyCount = keys_.rows,
                          .scale = plan_.scale,
                          .softcap = plan_.softcap,
                          .masks = {masks, masks_.size()},
                          .causalOffset = plan_.causalOffset < 0 ? -1 : plan_.causalOffset + query,
                          .zeroesBlindQueries = plan_.zeroesBlindQueries,
                          .out = result_.floatsAt(head, query),
                          .outStride = result_.rowStride,
                          .scratch = scratch_ + worker * scratchFloatsOf(plan_)});
  }

  AttentionPlan plan_;
  CpuContext context_;
  BoundStack queries_, keys_, values_, result_;
  std::vector<BoundStack> masks_;
  std::vector<std::unique_ptr<Kernel>> copies_;
  /// The heads, and the most queries, of one block.
  int64_t group_ = 1, blockRows_ = AttentionBlock::kMaxQueries;
  float* scratch_ = nullptr;
};

}  // namespace

void AttentionPlan::addMask(const Value& mask, const Shape& scores, MaskKind kind, float fill,
                            const Lowering& lowering) {
  Operand operand = asItLies(mask, lowering);
  const int64_t queryAxis = *mask.rank() - 2;
  if (queryAxis >= 0 && operand.layout.shape[queryAxis] > 1 && operand.layout.strides[queryAxis] > 1) {
    operand = inAxisOrder(mask, withInnermost(rowMajorOrder(*mask.rank()), {queryAxis}));
  }
  masks.push_back({{{step.inputs, operand}, false, operand.layout.broadcastTo(scores)}, kind, fill});
}

Step AttentionPlan::finish(const CpuContext& context) && {
  Step finished = std::move(step);
  finished.method = "fused attention";
  finished.scratchBytes = context.pool.threads() * scratchFloatsOf(*this) * sizeof(float);
  finished.kernel = std::make_unique<AttentionKernel>(std::move(*this), context);
  return finished;
}

}  // namespace onnxfold::cpu
