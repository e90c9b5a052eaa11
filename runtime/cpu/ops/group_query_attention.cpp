#include <cmath>

#include "core/base/checked.h"
#include "core/ops/microsoft_params.h"
#include "runtime/cpu/kernels/attention_kernels.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/product_split.h"
#include "runtime/plan/attention_operands.h"

namespace onnxfold::cpu {
namespace {

using enum GroupQueryParams::Input;

/// For the form that the planner leaves: not packed, and rotated already.
class GroupQueryKernel final : public Kernel {
 public:
  GroupQueryKernel(const Node& node, const CpuContext& context, Step& step)
      : params_(read<GroupQueryParams>(node)), context_(context), steps_(shapeOf(node.input(Queries))[1]) {
    const Shape present = shapeOf(node.output(1));
    batch_ = present[0];
    length_ = present[2];
    depth_ = present[3];
    cached_ = node.hasInput(PastKeys) ? shapeOf(node.input(PastKeys))[2] : 0;
    isPrompt_ = node.constantInput(Total)->intAt(0) == steps_;
    for (size_t i = Queries; i <= Lengths; ++i) operands_[i] = OptionalOperand::input(step, node, i);
    for (size_t i = 0; i < 3; ++i) step.outputs.push_back(rowMajor(node.output(i)));
    step.scratchBytes = context.pool.threads() * AttentionBlock::scratchFloats(depth_, depth_) * sizeof(float);
  }

  void prepare(const KernelBindings& bindings) override {
    for (size_t i = Queries; i < Lengths; ++i) in_[i] = operands_[i].host(bindings.inputs);
    for (size_t i = 0; i < 3; ++i) out_[i] = bindings.outputs[i].host<float>();
    lengths_ = operands_[Lengths].host<int32_t>(bindings.inputs);
    scratch_ = bindings.scratch.host<float>();
  }

  void run() override {
    for (int64_t row = 0; row < batch_; ++row) {
      require(lengths_[row] >= 0 && lengths_[row] < length_, "seqlens_k is ", lengths_[row], ", but there are ",
              length_, " keys");
      require(startOf(row) >= 0 && startOf(row) <= cached_, "seqlens_k is ", lengths_[row], ", but the past has ",
              cached_, " keys");
    }
    const int64_t groups = batch_ * params_.keyValueHeads;
    runTasks(context_, groups, static_cast<double>(groups * length_ * depth_),
             [&](int64_t group, int) { extendCache(group); });
    // The heads of a single token that share their keys are one block of queries.
    const int64_t heads = steps_ == 1 ? groups : batch_ * params_.heads;
    const int64_t blocks = ceilDiv(steps_ == 1 ? headsPerGroup() : steps_, AttentionBlock::kMaxQueries);
    const double work =
        static_cast<double>(batch_ * params_.heads * steps_) * static_cast<double>(2 * length_ * depth_);
    runTasks(context_, heads * blocks, nanosecondsFor(work), [&](int64_t index, int worker) {
      runBlock(index / blocks * (steps_ == 1 ? headsPerGroup() : 1), index % blocks * AttentionBlock::kMaxQueries,
               worker);
    });
  }

 private:
  int64_t headsPerGroup() const { return params_.heads / params_.keyValueHeads; }
  int64_t startOf(int64_t row) const { return isPrompt_ ? 0 : lengths_[row] + 1 - steps_; }

  void extendCache(int64_t group) const {
    const int64_t few = params_.keyValueHeads, row = group / few;
    for (const size_t i : {Keys, Values}) {
      float* next = out_[i] + group * length_ * depth_;
      if (cached_ > 0) next = std::copy_n(in_[i + 2] + group * cached_ * depth_, startOf(row) * depth_, next);
      for (int64_t step = 0; step < steps_; ++step)
        next = std::copy_n(in_[i] + ((row * steps_ + step) * few + group % few) * depth_, depth_, next);
      std::fill(next, out_[i] + (group + 1) * length_ * depth_, 0.F);
    }
  }

  /// `head` counts through the batch.
  void runBlock(int64_t head, int64_t query, int worker) const {
    const int64_t row = head / params_.heads, stride = steps_ == 1 ? depth_ : params_.heads * depth_;
    const int64_t first = (row * steps_ * params_.heads + head % params_.heads) * depth_ + query * stride;
    const int64_t cache = head / headsPerGroup() * length_ * depth_;
    attend(context_.isa,
           {.queries = in_[Queries] + first,
            .queryStride = stride,
            .queryCount = std::min(AttentionBlock::kMaxQueries, (steps_ == 1 ? headsPerGroup() : steps_) - query),
            .keys = {out_[Keys] + cache, depth_, 1, depth_},
            .values = {out_[Values] + cache, depth_, 1, depth_},
            .keyCount = std::min<int64_t>(lengths_[row] + 1, startOf(row) + steps_),
            .scale = params_.scale.value_or(1 / std::sqrt(static_cast<float>(depth_))),
            .softcap = params_.softcap,
            .causalOffset = steps_ == 1 ? -1 : startOf(row) + query,
            .out = out_[0] + first,
            .outStride = stride,
            .scratch = scratch_ + worker * AttentionBlock::scratchFloats(depth_, depth_)});
  }

  GroupQueryParams params_;
  CpuContext context_;
  int64_t steps_, batch_, length_, depth_, cached_;
  bool isPrompt_;
  OptionalOperand operands_[Lengths + 1];
  const float* in_[Lengths] = {};
  float *out_[3] = {}, *scratch_ = nullptr;
  const int32_t* lengths_ = nullptr;
};

Step lowerGroupQuery(const Node& node, const Lowering& /*lowering*/, const CpuContext& context) {
  Step step{.nodes = {&node}, .method = "fused attention"};
  step.kernel = std::make_unique<GroupQueryKernel>(node, context, step);
  return step;
}

}  // namespace

CpuOperator groupQueryOperator() { return {{Op::GroupQueryAttention}, refuseGroupQueryAttention, lowerGroupQuery}; }

}  // namespace onnxfold::cpu
