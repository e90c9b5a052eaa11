#include <cstring>

#include "core/ops/tensor_params.h"
#include "runtime/cpu/ops/operators.h"
#include "runtime/cpu/ops/product_split.h"

namespace onnxfold::cpu {
namespace {

/// Sizes and strides are in bytes where they bear on memory.
struct PaddedAxis {
  /// The input that an output repeats; -1 for the fill value.
  int64_t source(int64_t output, PadMode mode) const {
    const int64_t place = output - begin;
    if (place >= 0 && place < in) return place;
    if (mode == PadMode::Constant) return -1;
    if (mode == PadMode::Edge || in == 1) return place < 0 ? 0 : in - 1;
    const int64_t period = mode == PadMode::Wrap ? in : 2 * (in - 1), phase = (place % period + period) % period;
    return phase < in ? phase : period - phase;
  }
  bool isPadded() const { return begin != 0 || in != out; }

  int64_t in = 1, out = 1, begin = 0, inStride = 0;
};

/// Works in the input's own axis order. The innermost axes that are contiguous and not padded form an item, and a
/// line is the items along the next axis.
class PadKernel final : public Kernel {
 public:
  PadKernel(PadParams params, Ints order, const CpuContext& context)
      : params_(std::move(params)), order_(std::move(order)), context_(context) {}

  void prepare(const KernelBindings& bindings) override {
    const Layout &from = bindings.inputs[0].layout, &to = bindings.outputs[0].layout;
    in_ = bindings.inputs[0].host<std::byte>();
    out_ = bindings.outputs[0].host<std::byte>();
    const auto element = static_cast<int64_t>(bitWidth(from.type) / 8);
    for (int64_t axis : order_) {
      const PaddedAxis padded{from.shape[axis], to.shape[axis], params_.begin[axis].value(),
                              from.strides[axis] * element};
      if (padded.out > 1 || padded.isPadded()) outer_.push_back(padded);
    }
    item_ = element;
    for (; !outer_.empty() && !outer_.back().isPadded() && outer_.back().inStride == item_; outer_.pop_back()) {
      item_ *= outer_.back().in;
    }
    if (!outer_.empty()) {
      along_ = outer_.back();
      outer_.pop_back();
    }
    for (const PaddedAxis& axis : outer_) lines_ *= axis.out;
    if (params_.mode == PadMode::Constant) makeFilledLine(from.type);
  }

  void run() override {
    constexpr double kBytesPerNanosecond = 20;
    const double nanoseconds = static_cast<double>(lines_ * along_.out * item_) / kBytesPerNanosecond;
    const int64_t tasks = std::min(lines_, context_.tasksFor(nanoseconds));
    runTasks(context_, tasks, nanoseconds, [&](int64_t index, int) {
      const IndexRange lines = partOf(lines_, tasks, index);
      for (int64_t line = lines.begin; line < lines.end; ++line)
        padLine(findLine(line), out_ + line * along_.out * item_);
    });
  }

 private:
  static constexpr int64_t kFilledBytes = 1024;

  void makeFilledLine(ElementType type) {
    const Tensor value = params_.value.type() == type ? params_.value : Tensor::scalar(type, params_.value.doubleAt(0));
    const std::span<const std::byte> bytes = value.bytes();
    for (int64_t i = 0; i < kFilledBytes; ++i) filled_[i] = bytes[i % bytes.size()];
  }

  void fill(std::byte* out, int64_t items) const {
    for (int64_t left = items * item_; left > 0; left -= kFilledBytes, out += kFilledBytes) {
      std::memcpy(out, filled_, std::min(left, kFilledBytes));
    }
  }

  /// Null if the whole line is padding.
  const std::byte* findLine(int64_t line) const {
    const std::byte* in = in_;
    for (size_t axis = outer_.size(); axis-- > 0; line /= outer_[axis].out) {
      const int64_t source = outer_[axis].source(line % outer_[axis].out, params_.mode);
      if (source < 0) return nullptr;
      in += source * outer_[axis].inStride;
    }
    return in;
  }

  void copyItems(const std::byte* in, IndexRange items, std::byte* out) const {
    for (int64_t i = items.begin; i < items.end; ++i) {
      std::memcpy(out + i * item_, in + along_.source(i, params_.mode) * along_.inStride, item_);
    }
  }

  void padLine(const std::byte* in, std::byte* out) const {
    if (!in) return fill(out, along_.out);
    const int64_t begin = std::clamp<int64_t>(along_.begin, 0, along_.out),
                  end = std::clamp(along_.begin + along_.in, begin, along_.out);
    for (const IndexRange margin : {IndexRange{0, begin}, IndexRange{end, along_.out}}) {
      if (params_.mode == PadMode::Constant) {
        fill(out + margin.begin * item_, margin.size());
      } else {
        copyItems(in, margin, out);
      }
    }
    if (along_.inStride != item_ || begin == end) return copyItems(in, {begin, end}, out);
    std::memcpy(out + begin * item_, in + (begin - along_.begin) * item_, (end - begin) * item_);
  }

  PadParams params_;
  Ints order_;
  CpuContext context_;
  std::vector<PaddedAxis> outer_;
  PaddedAxis along_;
  int64_t item_ = 0, lines_ = 1;
  const std::byte* in_ = nullptr;
  std::byte* out_ = nullptr;
  std::byte filled_[kFilledBytes] = {};
};

std::string validatePad(const Node& node) {
  const ElementType type = node.input(0).type();
  if (bitWidth(type) < 8 || type == ElementType::String) return "its elements are not of whole bytes";
  const std::optional<PadParams> params = tryRead<PadParams>(node);
  if (!params || (params->mode == PadMode::Constant && !params->value))
    return "its amounts or its value are not constant";
  for (const Dims& amounts : {params->begin, params->end}) {
    for (const Dim& amount : amounts) {
      if (!amount.isConstant()) return "its amounts are not constant";
      if (amount.value() < 0 && params->mode != PadMode::Constant) return "it crops only in constant mode";
    }
  }
  return {};
}

Step lowerPad(const Node& node, const Lowering& lowering, const CpuContext& context) {
  const Layout input = lowering.layoutOf(node.input(0));
  const Ints order = input.order();
  return {.nodes = {&node},
          .inputs = {{&node.input(0), input}},
          .outputs = {{&node.output(), Layout::ordered(input.type, shapeOf(node.output()), order)}},
          .method = "pad",
          .kernel = std::make_unique<PadKernel>(read<PadParams>(node), order, context)};
}

}  // namespace

CpuOperator padOperator() { return {{Op::Pad}, validatePad, lowerPad}; }

}  // namespace onnxfold::cpu
