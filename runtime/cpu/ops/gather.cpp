#include <cstring>

#include "core/ops/index_params.h"
#include "core/ops/tensor_params.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/operators.h"

namespace onnxfold::cpu {
namespace {

/// Gather and GatherND: from each of `slabs` parts of the data, it copies the runs that tuples of indices point to.
struct GatherShape {
  int64_t slabs = 1, tuples = 1, runBytes = 0;
  /// The sizes of the axes that a tuple indexes.
  Ints bounds;
  /// Each slab has tuples of its own.
  bool batched = false;
};

class GatherKernel final : public Kernel {
 public:
  GatherKernel(GatherShape shape, const CpuContext& context) : shape_(std::move(shape)), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    data_ = bindings.inputs[0].host<std::byte>();
    indices_ = bindings.inputs[1].host<std::byte>();
    wideIndices_ = bindings.inputs[1].layout.type == ElementType::Int64;
    out_ = bindings.outputs[0].host<std::byte>();
    offsets_ = bindings.scratch.host<int64_t>();
    slabBytes_ = shape_.runBytes;
    for (int64_t bound : shape_.bounds) slabBytes_ *= bound;
  }

  void run() override {
    // On this thread, since a bad index throws.
    if (wideIndices_) {
      findOffsets(reinterpret_cast<const int64_t*>(indices_));
    } else {
      findOffsets(reinterpret_cast<const int32_t*>(indices_));
    }
    const int64_t runs = shape_.slabs * shape_.tuples;
    const double cost = static_cast<double>(runs) * (1 + 0.05 * static_cast<double>(shape_.runBytes));
    splitRange(context_, runs, cost, [&](int64_t first, int64_t end, int) {
      switch (shape_.runBytes) {
        case 1: return copyRuns<1>(first, end);
        case 4: return copyRuns<4>(first, end);
        default: return copyRuns<0>(first, end);
      }
    });
  }

 private:
  template <class Index>
  void findOffsets(const Index* index) const {
    for (int64_t& result : std::span(offsets_, shape_.tuples * (shape_.batched ? shape_.slabs : 1))) {
      int64_t offset = 0;
      for (int64_t bound : shape_.bounds) {
        const int64_t given = *index++;
        if (given < -bound || given >= bound) badInput("the index ", given, " is outside an axis of size ", bound);
        offset = offset * bound + (given < 0 ? given + bound : given);
      }
      result = offset * shape_.runBytes;
    }
  }

  /// kBytes is the size of a run, or 0 for any.
  template <int64_t kBytes>
  void copyRuns(int64_t run, int64_t end) const {
    const int64_t bytes = kBytes > 0 ? kBytes : shape_.runBytes, tuples = shape_.tuples;
    std::byte* out = out_;
    while (run < end) {
      const int64_t slab = run / tuples, stop = std::min(end, (slab + 1) * tuples);
      const std::byte* from = data_ + slab * slabBytes_;
      const int64_t* offset = offsets_ + (shape_.batched ? run : run % tuples);
      for (; run < stop; ++run) std::memcpy(out + run * bytes, from + *offset++, bytes);
    }
  }

  GatherShape shape_;
  CpuContext context_;
  const std::byte *data_ = nullptr, *indices_ = nullptr;
  std::byte* out_ = nullptr;
  int64_t* offsets_ = nullptr;
  int64_t slabBytes_ = 0;
  bool wideIndices_ = true;
};

std::string validateGather(const Node& node) {
  const int bits = bitWidth(node.input(0).type());
  if (bits == 0 || bits % 8 != 0) return "its elements are not whole bytes";
  const ElementType type = node.input(1).type();
  return type == ElementType::Int64 || type == ElementType::Int32 ? "" : "its indices are not int32 or int64";
}

Step lowerGather(const Node& node, const Lowering& lowering, const CpuContext& context) {
  // A table of float16 is not widened as a whole.
  const ElementType type = lowering.layoutOf(node.input(0)).type;
  const Shape data = shapeOf(node.input(0)), indices = shapeOf(node.input(1));
  const auto sizeOver = [&](int64_t first, int64_t end) { return LoopNest(data, axisRange(first, end), {}).size(); };
  const bool byTuples = node.is(Op::GatherND);
  const int64_t axis = byTuples ? read<GatherNdParams>(node).batchDims : read<AxisParams>(node).axis;
  const int64_t width = byTuples ? indices.back() : 1, tuples = sizeOf(node.input(1)) / width;
  GatherShape shape{sizeOver(0, axis), tuples, sizeOver(axis + width, std::ssize(data)) * bitWidth(type) / 8,
                    Ints(data.begin() + axis, data.begin() + axis + width), byTuples};
  if (byTuples) shape.tuples /= shape.slabs;
  return {.nodes = {&node},
          .inputs = {{&node.input(0), Layout::dense(type, data)}, rowMajor(node.input(1))},
          .outputs = {{&node.output(), Layout::dense(type, shapeOf(node.output()))}},
          .scratchBytes = tuples * sizeof(int64_t),
          .method = "gather",
          .kernel = std::make_unique<GatherKernel>(std::move(shape), context)};
}

}  // namespace

CpuOperator gatherOperator() { return {{Op::Gather, Op::GatherND}, validateGather, lowerGather}; }

}  // namespace onnxfold::cpu
