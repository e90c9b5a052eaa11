#include <cmath>

#include "core/base/checked.h"
#include "core/ops/microsoft_params.h"
#include "runtime/cpu/kernels/attention_kernels.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/product_split.h"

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

std::string validateGroupQuery(const Node& node) {
  const auto params = read<GroupQueryParams>(node);
  if (params.isExtended || params.rotates || node.hasInput(Bias) || node.outputCount() != 3 ||
      !node.output(1).shape() || !node.output(2).shape() || node.constantInput(Total) == nullptr)
    return "it has a bias, or another form that is rare";
  const Shape query = shapeOf(node.input(Queries));
  Shape past = shapeOf(node.output(1));
  if (params.window >= 0 && params.window < past[2]) return "its window is shorter than its keys";
  const Shape fresh = {query[0], query[1], past[1] * past[3]};
  const auto fits = [&](size_t input, const Shape& shape) {
    return node.hasInput(input) && holdsFloats(node.input(input)) && shapeOf(node.input(input)) == shape;
  };
  if (node.hasInput(PastKeys)) past[2] = shapeOf(node.input(PastKeys))[2];
  const bool fitsAll = fits(Queries, {query[0], query[1], params.heads * past[3]}) && fits(Keys, fresh) &&
                       fits(Values, fresh) &&
                       (!node.hasInput(PastKeys) || (fits(PastKeys, past) && fits(PastValues, past))) &&
                       node.input(Lengths).type() == ElementType::Int32 && sizeOf(node.input(Lengths)) == query[0] &&
                       node.constantInput(Total)->intAt(0) >= query[1];
  return fitsAll ? "" : "its shapes or types do not fit";
}

Step lowerGroupQuery(const Node& node, const Lowering& /*lowering*/, const CpuContext& context) {
  Step step{.nodes = {&node}, .method = "fused attention"};
  step.kernel = std::make_unique<GroupQueryKernel>(node, context, step);
  return step;
}

}  // namespace

CpuOperator groupQueryOperator() { return {{Op::GroupQueryAttention}, validateGroupQuery, lowerGroupQuery}; }

}  // namespace onnxfold::cpu
