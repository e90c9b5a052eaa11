#include "runtime/opencl/ops/gemm.h"

#include "core/base/checked.h"

namespace onnxfold::opencl {
namespace {

Launch gemmLaunch(const Gemm& gemm, const GemmTile& tile, const Slot& partial, const Binder& binder) {
  const GemmSizes sizes = gemm.sizes();
  std::vector<std::string> files{"activations", "operands", "gemm_operands"};
  if (tile.stages > 0) files.emplace_back("warp");
  files.emplace_back(tile.stages > 0 ? "gemm_tensor" : tile.step > 0 ? "gemm_tiled" : "gemm_direct");
  Launch launch(files);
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
  if (tile.stages > 0) {
    launch.define("FLOAT16", sizes.type == ElementType::Float16 ? 1 : 0).define("STAGES", tile.stages);
    launch.define("WHOLE_SLABS", sizes.depth % tile.step == 0 ? 1 : 0);
    launch.define("A_IN_CHUNKS", liesInChunks(gemm.a.bind(binder)) ? 1 : 0);
    launch.define("B_IN_CHUNKS", liesInChunks(gemm.b.bind(binder)) ? 1 : 0).define("SPLIT", tile.parts > 1 ? 1 : 0);
  }
  const int64_t whole = tile.wholeIn(sizes, binder.queue.device());
  if (tile.parts > 1) {
    launch.output("partial", partial.bind(binder)).output("arrivals", binder.queue.counters());
    launch.divisor("parts", tile.parts).integer("partDepth", tile.partDepth(sizes)).integer("wholeTiles", whole);
  }
  launch.groups(whole + (tile.countIn(sizes) - whole) * tile.parts, tile.groupSize());
  gemm.epilogue.addTo(launch, binder);
  return launch;
}

}  // namespace

void addOperands(Launch& launch, const Binder& binder, const Slot& a, const Slot& b,
                 const std::optional<ZeroPoints>& zeroPoints) {
  launch.input("a", a.bind(binder)).input("b", b.bind(binder));
  launch.define("Sum", zeroPoints ? "int" : "float").define("QUANTIZED", zeroPoints ? 1 : 0);
  if (zeroPoints) launch.input("aZero", zeroPoints->a.bind(binder)).input("bZero", zeroPoints->b.bind(binder));
}

GemmSizes Gemm::sizes() const {
  const Shape& shape = b.shape();
  const int64_t rows = window ? a.shape()[1] * window->y.out * window->x.out : a.shape()[3];
  return {shape[0] * shape[1] * shape[2], rows, shape[4], shape[3],
          a.layout().type == b.layout().type ? a.layout().type : ElementType::Undefined};
}

std::string Gemm::problem() const {
  const auto [batches, rows, columns, depth, type] = sizes();
  const auto operand = [](const Slot& slot) {
    return cat(typeName(slot.layout().type), slot.layout().strides.back() > 1 ? " strided" : "");
  };
  return cat("gemm ", batches, " x ", rows, "x", columns, "x", depth, ", ", operand(a), " by ", operand(b),
             window ? ", " + window->describe() : "");
}

std::function<Launch(const Binder&)> planGemm(StepBuilder& step, const Gemm& gemm, const GemmTile& tile) {
  const int64_t splitTiles = tile.countIn(gemm.sizes()) - tile.wholeIn(gemm.sizes(), step.context().device());
  const int64_t sums = splitTiles * tile.parts * tile.height() * tile.width();
  const Slot partial = tile.parts > 1 ? step.scratch(Layout::dense(ElementType::Float, {sums})) : Slot();
  return [=](const Binder& binder) { return gemmLaunch(gemm, tile.within(binder.groupLimit), partial, binder); };
}

std::vector<Candidate> gemmCandidates(const StepBuilder& step, const Gemm& gemm) {
  std::vector<Candidate> candidates;
  for (const GemmTile& tile : gemmTiles(gemm.sizes(), step.context().device())) {
    candidates.push_back({tile.name(), [&step, &gemm, tile] {
                            StepBuilder own = step;
                            const auto launch = planGemm(own, gemm, tile);
                            return own.finish("",
                                              [launch](const Binder& binder) { return std::vector{launch(binder)}; });
                          }});
  }
  return candidates;
}

}  // namespace onnxfold::opencl
