#include "runtime/cpu/ops/paired_gemm.h"

#include "core/base/checked.h"

namespace onnxfold::cpu {
namespace {

constexpr int64_t kColumns = PairedPanel::kColumns, kFactorFloats = sizeof(Thirds) / sizeof(float);

}  // namespace

std::optional<PairedGemm> PairedGemm::make(const CpuContext& context, int64_t rows, int64_t depth, int64_t columns) {
  // What the pairs save must outweigh scaling each element of a row, and of the result.
  const double overhead = 64.0 / static_cast<double>(columns) + 40.0 / static_cast<double>(depth);
  const PairedKernels* kernels = pairedKernels(context.isa);
  if (!kernels || context.shortLived || overhead > 0.8) return std::nullopt;
  return PairedGemm(context, *kernels, rows, depth, columns);
}

PairedGemm::PairedGemm(const CpuContext& context, const PairedKernels& kernels, int64_t rows, int64_t depth,
                       int64_t columns)
    : context_(context),
      kernels_(&kernels),
      rows_(rows),
      depth_(depth),
      columns_(columns),
      panels_(ceilDiv(columns, kColumns)),
      depthParts_(ceilDiv(depth, 3 * kMaxTriples)),
      partDepth_(ceilDiv(depth, depthParts_)) {
  // Weights that do not stay in L2 are read once per block, so that has as many rows as fit there.
  constexpr int64_t kCachedWeights = 96 << 10, kFewRows = 60, kManyRows = 200;
  rowParts_ = ceilDiv(rows, depth * columns <= kCachedWeights ? kFewRows : kManyRows);
  const int64_t threads = std::min<int64_t>(context.pool.threads(), context.tasksFor(nanoseconds()));
  if (rowParts_ % threads == 0) return;
  // Each block scales its rows itself, so there are no more blocks than it takes to share the work evenly.
  constexpr int64_t kLeastRows = 48;
  if (rows >= threads * kLeastRows) {
    rowParts_ = roundUp(rowParts_, threads);
  } else {
    panelParts_ = std::min(panels_, threads);
  }
}

double PairedGemm::nanoseconds() const {
  // Few rows take as long as reading the weights does.
  constexpr int64_t kRowsPerRead = 8;
  return nanosecondsFor(static_cast<double>(std::max(rows_, kRowsPerRead)) * depth_ * columns_);
}

int64_t PairedGemm::partSize() const { return kFactorFloats + panels_ * PairedPanel::floatsFor(partDepth_); }
int64_t PairedGemm::packedSize() const { return depthParts_ * partSize(); }
int64_t PairedGemm::blockRows() const { return ceilDiv(rows_, rowParts_); }
IndexRange PairedGemm::rowsOf(int64_t block) const { return partOf(rows_, rowParts_, block % rowParts_); }

void PairedGemm::pack(const MatrixView& weights, float* out) const {
  runTasks(context_, depthParts_, static_cast<double>(packedSize()), [&](int64_t part, int) {
    const IndexRange steps = partOf(depth_, depthParts_, part);
    const int64_t triples = triplesOf(steps.size()), panelSize = PairedPanel::floatsFor(steps.size());
    float *factors = out + part * partSize(), *panels = factors + kFactorFloats;
    for (int64_t panel = 0; panel < panels_; ++panel) {
      float* to = reinterpret_cast<PairedPanel*>(panels + panel * panelSize)->weights();
      std::fill_n(to, 3 * kColumns * triples, 0.F);
      for (int64_t third = 0; third < 3; ++third) {
        const int64_t first = steps.begin + third * triples, column = panel * kColumns;
        gemmKernels(context_.isa)
            .packPanel(weights.data + first * weights.rowStride + column * weights.columnStride, weights.rowStride,
                       weights.columnStride, std::min(triples, steps.end - first),
                       std::min(kColumns, columns_ - column), to + third * kColumns, 3 * kColumns);
      }
    }
    kernels_->balance(panels, panels_, steps.size(), *reinterpret_cast<Thirds*>(factors));
  });
}

void PairedGemm::multiply(int64_t block, const GemmRows& a, const float* packed, const FusedOutput& output,
                          float* scratch) const {
  const IndexRange rows = rowsOf(block), panels = partOf(panels_, panelParts_, block / rowParts_);
  auto* scaled = reinterpret_cast<PairedRow*>(scratch);
  PairedProduct product{.a = scaled, .rows = rows.size(), .cStride = output.pitch()};
  for (int64_t part = 0; part < depthParts_; ++part, packed += partSize()) {
    const IndexRange steps = partOf(depth_, depthParts_, part);
    const bool isLast = part + 1 == depthParts_;
    product.rowsAreFinite = kernels_->scaleRows(a, rows.size(), steps.begin, steps.size(),
                                                *reinterpret_cast<const Thirds*>(packed), scaled);
    product.triples = triplesOf(steps.size());
    product.resumes = part > 0;
    // The tile epilogue runs on two panels at once.
    int64_t finished = panels.begin * kColumns;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t column = panel * kColumns, end = std::min(columns_, column + kColumns);
      product.panel =
          reinterpret_cast<const PairedPanel*>(packed + kFactorFloats + panel * PairedPanel::floatsFor(steps.size()));
      product.columns = end - column;
      product.c = output.at(rows.begin, column);
      product.epilogue = output.epilogue(rows.begin, column);
      if (!isLast) product.epilogue = {.bias = product.epilogue.bias};
      kernels_->multiplyPanel(product);
      if (!isLast || (end - finished <= kColumns && panel + 1 < panels.end)) continue;
      output.finish(rows.begin, rows.size(), finished, end - finished);
      finished = end;
    }
  }
}

}  // namespace onnxfold::cpu
