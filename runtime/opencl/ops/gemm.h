#pragma once

#include "runtime/opencl/ops/epilogue.h"
#include "runtime/opencl/ops/plane.h"

namespace onnxfold::opencl {

/// Of 8-bit operands: one number for A, and [last batch axis, columns] for B.
struct ZeroPoints {
  Slot a, b;
};

/// Says what kernels/operands.cl needs.
void addOperands(Launch& launch, const Binder& binder, const Slot& a, const Slot& b,
                 const std::optional<ZeroPoints>& zeroPoints);

struct GemmSizes {
  int64_t batches = 1, rows = 1, columns = 1, depth = 1;
  /// That of both operands, or Undefined if they differ.
  ElementType type = ElementType::Float;
};

/// Matrix products with three batch axes.
struct Gemm {
  GemmSizes sizes() const;
  /// All that its speed depends on, for the tuner.
  std::string problem() const;

  /// [batch axes, rows, depth], or with a window [groups, images, y, x, channels].
  Slot a;
  /// [batch axes, depth, columns].
  Slot b;
  /// Over [batch axes, rows, columns].
  Epilogue epilogue;
  std::optional<Plane> window;
  std::optional<ZeroPoints> zeroPoints;
};

/// How a work-group shares out its tile; kernels/gemm_tiled.cl, gemm_direct.cl and gemm_tensor.cl explain the terms.
struct GemmTile {
  int groupSize() const { return down * across * (stages > 0 ? 32 : slices); }
  int height() const { return down * rows; }
  int width() const { return across * quads * 4; }
  int64_t countIn(const GemmSizes& sizes) const;
  /// How many groups a compute unit runs at once on tensor cores, as their registers allow.
  int resident() const { return rows * quads >= 768 ? 2 : rows * quads >= 512 ? 3 : 4; }
  /// The tiles that are not split: all, or those that fill the device in whole rounds.
  int64_t wholeIn(const GemmSizes& sizes, const Device& device) const;
  /// The depth of each part but the last.
  int64_t partDepth(const GemmSizes& sizes) const;
  std::string name() const;
  /// This tile, or a direct one if its group is too large.
  GemmTile within(int groupLimit) const;

  /// On tensor cores, `down` and `across` count warps.
  int rows = 4, quads = 1, down = 1, across = 1;
  /// Above 0 for the kernels that use slabs.
  int step = 0;
  int slices = 1;
  /// Above 0 for tensor cores.
  int stages = 0;
  int parts = 1;
};

/// The tiles that are worth timing on this device, the likely fastest first.
std::vector<GemmTile> gemmTiles(const GemmSizes& sizes, const Device& device);

/// Adds the scratch memory that the launch needs to the step.
std::function<Launch(const Binder&)> planGemm(StepBuilder& step, const Gemm& gemm, const GemmTile& tile);
/// One for each of those tiles.
std::vector<Candidate> gemmCandidates(const StepBuilder& step, const Gemm& gemm);

}  // namespace onnxfold::opencl
