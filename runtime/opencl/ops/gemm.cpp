#include "runtime/opencl/ops/gemm.h"

#include "core/base/checked.h"

namespace onnxfold::opencl {

void addOperands(Launch& launch, const Binder& binder, const Slot& a, const Slot& b,
                 const std::optional<ZeroPoints>& zeroPoints) {
  launch.input("a", a.bind(binder)).input("b", b.bind(binder));
  launch.define("Sum", zeroPoints ? "int" : "float").define("QUANTIZED", zeroPoints ? 1 : 0);
  if (zeroPoints) launch.input("aZero", zeroPoints->a.bind(binder)).input("bZero", zeroPoints->b.bind(binder));
}

GemmSizes Gemm::sizes() const {
  const Shape& shape = b.shape();
  const int64_t rows = window ? a.shape()[1] * window->y.out * window->x.out : a.shape()[3];
  return {shape[0] * shape[1] * shape[2], rows, shape[4], shape[3]};
}

std::string Gemm::problem() const {
  const auto [batches, rows, columns, depth] = sizes();
  const auto operand = [](const Slot& slot) {
    return cat(typeName(slot.layout().type), slot.layout().strides.back() > 1 ? " strided" : "");
  };
  return cat("gemm ", batches, " x ", rows, "x", columns, "x", depth, ", ", operand(a), " by ", operand(b),
             window ? ", " + window->describe() : "");
}

Launch gemmLaunch(const Gemm& gemm, GemmTile tile, const Binder& binder) {
  tile = tile.within(binder.groupLimit);
  const GemmSizes sizes = gemm.sizes();
  Launch launch({"activations", "operands", "gemm_operands", tile.step > 0 ? "gemm_tiled" : "gemm_direct"});
  addOperands(launch, binder, gemm.a, gemm.b, gemm.zeroPoints);
  launch.define("WINDOW", gemm.window ? 1 : 0);
  if (gemm.window) {
    gemm.window->addTo(launch);
    launch.define("TRANSPOSED", gemm.window->transposed ? 1 : 0).divisor("channels", gemm.a.shape()[4]);
  }
  launch.define("ROWS", tile.rows).define("QUADS", tile.quads).define("ACROSS", tile.across);
  launch.define("STEP", tile.step).define("SLICES", tile.slices);
  launch.integer("rows", sizes.rows).integer("columns", sizes.columns).integer("depth", sizes.depth);
  const int64_t down = ceilDiv(sizes.rows, tile.height()), across = ceilDiv(sizes.columns, tile.width());
  launch.divisor("tilesDown", down).divisor("tilesAcross", across);
  launch.divisor("batch1", gemm.b.shape()[1]).divisor("batch2", gemm.b.shape()[2]);
  launch.groups(sizes.batches * down * across, tile.groupSize());
  gemm.epilogue.addTo(launch, binder);
  return launch;
}

std::vector<Candidate> gemmCandidates(const StepBuilder& step, const Gemm& gemm) {
  const auto shared = std::make_shared<const Gemm>(gemm);
  std::vector<Candidate> candidates;
  for (const GemmTile& tile : gemmTiles(gemm.sizes(), step.context().device())) {
    const auto describe = [shared, tile](const Binder& binder) {
      return std::vector{gemmLaunch(*shared, tile, binder)};
    };
    candidates.push_back({tile.name(), [&step, describe] { return step.finish("", describe); }});
  }
  return candidates;
}

}  // namespace onnxfold::opencl
