#include "runtime/cpu/ops/byte_im2col.h"
#include "runtime/cpu/ops/dynamic_quantizer.h"
#include "runtime/cpu/ops/integer_matrix.h"
#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/tile_epilogue.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
/// What is read past the last column's terms.
constexpr int64_t kWidestPanel = 64;

int64_t wholeLines(int64_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine; }

/// A layer as one or more products of one size: the groups of a convolution lie side by side, and the matrices of a
/// batch below each other.
struct ProductShape {
  explicit ProductShape(const IntegerLayer& layer) {
    const int64_t weights = sizeOf(*layer.weights);
    columns = layer.columns / layer.convolutionGroups;
    depth = layer.window ? weights / layer.columns : shapeOf(*layer.input).back();
    count = weights / (depth * columns);
    rows = sizeOf(*layer.output) / (count * columns);
    sideBySide = layer.window.has_value();
  }

  int64_t firstRow(int64_t product) const { return sideBySide ? 0 : product * rows; }
  int64_t firstColumn(int64_t product) const { return sideBySide ? product * columns : 0; }

  int64_t count, rows, depth, columns;
  bool sideBySide;
};

/// [output, input, taps] as [output, taps, input].
std::vector<uint8_t> withChannelsLast(const Tensor& weights) {
  const Tensor stored = weights.materialized();
  const auto* from = reinterpret_cast<const uint8_t*>(stored.bytes().data());
  const int64_t channels = weights.dim(1), depth = weights.size() / weights.dim(0), taps = depth / channels;
  std::vector<uint8_t> result(weights.size());
  for (int64_t start = 0; start < weights.size(); start += depth) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t c = 0; c < channels; ++c) result[start + tap * channels + c] = from[start + c * taps + tap];
    }
  }
  return result;
}

class IntegerGemmKernel final : public Kernel {
 public:
  IntegerGemmKernel(const IntegerLayer& layer, const Lowering& lowering, const CpuContext& context, Step& step)
      : context_(context),
        kernels_(integerGemmKernels(context.isa)),
        layer_(layer),
        shape_(layer),
        packing_(kernels_, shape_.depth, shape_.columns),
        inputType_(holdsFloats(*layer.input) ? ElementType::UInt8 : layer.input->type()),
        signedWeights_(layer.weights->type() == ElementType::Int8),
        constantWeights_(layer.weights->constant() ? *layer.weights->constant() : Tensor()) {
    if (holdsFloats(*layer.input)) quantizer_.emplace(context);
    if (layer.window) im2col_.emplace(layer);
    if (im2col_ && im2col_->isIdentity()) im2col_.reset();
    const bool givesFloats = layer.output->type() == ElementType::Float;
    const size_t rank = *layer.output->rank();
    if (givesFloats)
      tileEpilogue_ =
          TileEpilogue(*layer.output, layer.window ? channelsLastOrder(rank) : rowMajorOrder(rank), lowering, context);
    step.inputs = {layerOperand(layer, *layer.input)};
    step.outputs = {layerOperand(layer, givesFloats ? tileEpilogue_.output() : *layer.output)};
    if (layer.inputZero) zeroIn_ = {step.inputs, rowMajor(*layer.inputZero)};
    if (layer.inputScale) scaleIn_ = {step.inputs, rowMajor(*layer.inputScale)};
    if (!constantWeights_) weightsIn_ = {step.inputs, rowMajor(*layer.weights)};
    tileEpilogue_.addTo(step, lowering);
    planTasks();
    step.scratchBytes = quantizedOffset() + (quantizer_ ? sizeOf(*layer.input) : 0);
  }

  void prepare(const KernelBindings& bindings) override {
    inputScale_ = scaleIn_.host(bindings.inputs);
    zero_ = zeroIn_.host<uint8_t>(bindings.inputs);
    weights_ = weightsIn_.host<uint8_t>(bindings.inputs);
    out_ = bindings.outputs[0].host<uint8_t>();
    outputType_ = bindings.outputs[0].layout.type;
    scratch_ = bindings.scratch.host<uint8_t>();
    input_ = quantizer_ ? scratch_ + quantizedOffset() : bindings.inputs[0].host<uint8_t>();
    if (quantizer_) floats_ = std::span(bindings.inputs[0].host<float>(), bindings.inputs[0].layout.size());
    packed_ = reinterpret_cast<int32_t*>(constantWeights_ ? packConstant(bindings.weights).host()
                                                          : bindings.scratch.host<std::byte>() + packedOffset());
    for (Floats* list : {&layer_.scale, &layer_.offset}) list->resize(layer_.columns + kWidestPanel);
    scales_ = layer_.scale;
    starts_.resize(shape_.count * shape_.columns + kWidestPanel);
    for (int32_t zero : layer_.weightZeros) rowSumFactors_.push_back((signedWeights_ ? 0 : kTopBit) - zero);
    needsRowSums_ =
        kernels_.format != DotFormat::Pairs && std::ranges::any_of(rowSumFactors_, [](int32_t f) { return f != 0; });
    rowSumFactors_.resize(layer_.columns + kWidestPanel);
    tileEpilogue_.prepare(bindings.inputs);
  }

  void run() override {
    if (weights_) packAll(weights_, packed_);
    const auto [scale, zero] =
        quantizer_ ? quantizer_->quantize(floats_, scratch_ + quantizedOffset())
                   : DynamicQuantizer::Result{inputScale_ ? *inputScale_ : 1, zero_ ? *zero_ : uint8_t{0}};
    if (quantizer_ || inputScale_) {
      for (size_t i = 0; i < scales_.size(); ++i) scales_[i] = scale * layer_.scale[i];
    }
    if (weights_ || zero != startsZero_) setStarts(zero);
    const int64_t blocks = shape_.count * rowBlocks_;
    splitRange(context_, blocks * columnParts_, cost(), [&](int64_t first, int64_t end, int worker) {
      for (int64_t index = first; index < end; ++index) runBlock(index % blocks, index / blocks, worker);
    });
  }

 private:
  double cost() const {
    return static_cast<double>(shape_.count * shape_.rows * shape_.columns) *
           (0.1 + 0.004 * static_cast<double>(shape_.depth));
  }
  int64_t rowPitch() const { return wholeLines(shape_.depth + ByteIm2col::kSlack); }
  /// Scratch holds each worker's room, then the weights if they are packed in each run, then the input if it is
  /// quantized here. A worker has row sums, patches, and rows that are converted to twice the width at most.
  int64_t workerBytes() const { return wholeLines(blockRows_ * 4) + 3 * blockRows_ * rowPitch(); }
  int64_t packedOffset() const { return context_.pool.threads() * workerBytes(); }
  int64_t quantizedOffset() const { return packedOffset() + (constantWeights_ ? 0 : packedBytes()); }
  int64_t packedBytes() const { return shape_.count * packing_.size() * static_cast<int64_t>(sizeof(int32_t)); }

  /// Threads split the rows where there are many, and else the weights.
  void planTasks() {
    constexpr int64_t kMaxTiles = 24;
    const int64_t tasks = context_.tasksFor(cost());
    const int64_t tiles = (shape_.rows + kernels_.tileRows - 1) / kernels_.tileRows;
    rowBlocks_ = (tiles + kMaxTiles - 1) / kMaxTiles;
    if (shape_.rows > shape_.columns) rowBlocks_ = std::min(tiles, (rowBlocks_ + tasks - 1) / tasks * tasks);
    blockRows_ = (tiles + rowBlocks_ - 1) / rowBlocks_ * kernels_.tileRows;
    const int64_t blocks = shape_.count * rowBlocks_;
    columnParts_ = std::min(packing_.panels(), (tasks + blocks - 1) / blocks);
  }

  void packAll(const uint8_t* weights, int32_t* out) const {
    const bool byColumns = shape_.sideBySide || layer_.transposed;
    splitRange(context_, shape_.count, static_cast<double>(packedBytes()), [&](int64_t first, int64_t end, int) {
      for (int64_t product = first; product < end; ++product) {
        packing_.pack(
            {weights + product * shape_.depth * shape_.columns, byColumns ? 1 : shape_.columns,
             byColumns ? shape_.depth : 1, signedWeights_, layer_.weightZeros.data() + shape_.firstColumn(product)},
            out + product * packing_.size());
      }
    });
  }

  Memory& packConstant(WeightCache& cache) const {
    const std::string format = cat("integer gemm ", isaName(context_.isa), ' ', shape_.count, ' ',
                                   shape_.sideBySide   ? "conv"
                                   : layer_.transposed ? "transposed"
                                                       : "plain",
                                   ' ', Ints(layer_.weightZeros.begin(), layer_.weightZeros.end()));
    return cache.packed({constantWeights_}, format, [&] {
      std::unique_ptr<Memory> memory = allocateHostMemory(packedBytes());
      auto* out = reinterpret_cast<int32_t*>(memory->host());
      if (shape_.sideBySide) {
        packAll(withChannelsLast(constantWeights_).data(), out);
      } else {
        packAll(reinterpret_cast<const uint8_t*>(constantWeights_.materialized().bytes().data()), out);
      }
      return memory;
    });
  }

  /// The terms of the sums that do not depend on the activations. They wrap around, as the sums do.
  void setStarts(uint8_t zeroByte) {
    const int64_t zero = activationValue(zeroByte, inputType_, kernels_.format);
    for (int64_t product = 0; product < shape_.count; ++product) {
      const int32_t* sums = packed_ + product * packing_.size() + packing_.sumsOffset();
      const int32_t* bias = layer_.bias.data() + shape_.firstColumn(product);
      for (int64_t column = 0; column < shape_.columns; ++column) {
        starts_[product * shape_.columns + column] = static_cast<int32_t>(bias[column] - zero * sums[column]);
      }
    }
    startsZero_ = zeroByte;
  }

  /// Gives `work` its rows, in place where the format allows.
  void fetchRows(int64_t product, int64_t row, uint8_t* room, IntegerProduct& work) const {
    uint8_t *patches = room + wholeLines(blockRows_ * 4), *converted = patches + blockRows_ * rowPitch();
    if (im2col_) {
      work.a = patches;
      work.aPitch = rowPitch();
      im2col_->gather(input_, *startsZero_, product, row, work.rows, patches, work.aPitch);
    } else {
      work.aPitch = shape_.sideBySide ? shape_.count * shape_.depth : shape_.depth;
      work.a =
          input_ + (shape_.firstRow(product) + row) * work.aPitch + (shape_.sideBySide ? product * shape_.depth : 0);
    }
    if (needsRowSums_) {
      auto* sums = reinterpret_cast<int32_t*>(room);
      const int64_t excess = kernels_.format == DotFormat::SignedQuads ? kTopBit * shape_.depth : 0;
      const uint8_t toUnsigned = flipFor(inputType_, DotFormat::UnsignedQuads);
      for (int64_t i = 0; i < work.rows; ++i) {
        sums[i] = static_cast<int32_t>(kernels_.sumRow(work.a + i * work.aPitch, shape_.depth, toUnsigned) - excess);
      }
      work.rowSums = sums;
    }
    const uint8_t flip = flipFor(inputType_, kernels_.format);
    if (kernels_.format != DotFormat::Pairs && flip == 0 && (im2col_ || shape_.depth == 4 * work.groups)) return;
    const int64_t pitch = kernels_.format == DotFormat::Pairs ? 2 * rowPitch() : rowPitch();
    for (int64_t i = 0; i < work.rows; ++i)
      kernels_.convertRow(work.a + i * work.aPitch, shape_.depth, flip, converted + i * pitch);
    work.a = converted;
    work.aPitch = pitch;
  }

  void runBlock(int64_t block, int64_t part, int worker) const {
    using Output = IntegerProduct::Output;
    const int64_t product = block / rowBlocks_, elementSize = bitWidth(outputType_) / 8;
    const int64_t tiles = (shape_.rows + kernels_.tileRows - 1) / kernels_.tileRows;
    const auto rowAt = [&](int64_t index) {
      return std::min(shape_.rows, tiles * index / rowBlocks_ * kernels_.tileRows);
    };
    const int64_t row = rowAt(block % rowBlocks_), outRow = shape_.firstRow(product) + row;
    IntegerProduct work{.rows = rowAt(block % rowBlocks_ + 1) - row,
                        .groups = packing_.groups(),
                        .output = elementSize == 1                    ? Output::Bytes
                                  : outputType_ == ElementType::Float ? Output::Floats
                                                                      : Output::Sums,
                        .narrowing = layer_.narrowing,
                        .cPitch = layer_.columns * elementSize};
    fetchRows(product, row, scratch_ + worker * workerBytes(), work);
    const int64_t end = packing_.panels() * (part + 1) / columnParts_;
    // The epilogue runs on several narrow panels at once.
    int64_t waiting = 0;
    for (int64_t panel = packing_.panels() * part / columnParts_; panel < end; ++panel) {
      const int64_t own = panel * kernels_.tileColumns, column = shape_.firstColumn(product) + own;
      work.panel = packed_ + product * packing_.size() + packing_.panelOffset(panel);
      work.columns = std::min(kernels_.tileColumns, shape_.columns - own);
      work.terms = {&starts_[product * shape_.columns + own], &scales_[column], &layer_.offset[column]};
      work.rowSumFactors = &rowSumFactors_[column];
      work.c = out_ + outRow * work.cPitch + column * elementSize;
      kernels_.multiplyPanel(work);
      waiting += work.columns;
      if (tileEpilogue_.empty() || (waiting < kWidestPanel && panel + 1 < end)) continue;
      const int64_t back = waiting - work.columns;
      tileEpilogue_.apply(
          {reinterpret_cast<float*>(work.c) - back, layer_.columns, outRow, work.rows, column - back, waiting});
      waiting = 0;
    }
  }

  CpuContext context_;
  const IntegerGemmKernels& kernels_;
  IntegerLayer layer_;
  ProductShape shape_;
  IntegerPacking packing_;
  ElementType inputType_, outputType_ = ElementType::Undefined;
  bool signedWeights_, needsRowSums_ = false;
  Tensor constantWeights_;
  std::optional<ByteIm2col> im2col_;
  TileEpilogue tileEpilogue_;
  std::optional<DynamicQuantizer> quantizer_;
  std::span<const float> floats_;
  const float* inputScale_ = nullptr;
  Floats scales_;
  OptionalOperand zeroIn_, scaleIn_, weightsIn_;
  int64_t blockRows_ = 0, rowBlocks_ = 0, columnParts_ = 0;
  std::vector<int32_t> starts_, rowSumFactors_;
  /// The input's zero point, for which `starts_` holds.
  std::optional<uint8_t> startsZero_;
  const uint8_t *input_ = nullptr, *zero_ = nullptr, *weights_ = nullptr;
  uint8_t *out_ = nullptr, *scratch_ = nullptr;
  int32_t* packed_ = nullptr;
};

}  // namespace

Step lowerIntegerGemm(const IntegerLayer& layer, const Lowering& lowering, const CpuContext& context) {
  Step step{.nodes = layer.nodes, .method = "int8 gemm"};
  step.kernel = std::make_unique<IntegerGemmKernel>(layer, lowering, context, step);
  return step;
}

}  // namespace onnxfold::cpu
