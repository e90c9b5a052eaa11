#pragma once

#include <limits>
#include <memory>
#include <optional>

#include "runtime/cpu/ops/context.h"
#include "runtime/plan/elementwise_group.h"

namespace onnxfold::cpu {

/// The instructions that the cpu backend has. It reads sources of any shape.
GroupLimits groupLimits();

/// Part of a result that is seen as a matrix: its innermost axis gives the columns, and all others, flattened in
/// their order in memory, the rows.
struct Tile {
  /// The element at (`row`, `column`).
  float* data = nullptr;
  /// In floats, from one row to the next.
  int64_t pitch = 0;
  int64_t row = 0, rows = 0, column = 0, columns = 0;
};

struct Clamp {
  float low = -std::numeric_limits<float>::infinity(), high = std::numeric_limits<float>::infinity();
};

/// The elementwise nodes that follow a kernel, run on each tile of its result while that is in cache.
///
/// When lowering: construct it, take from its front what the kernel does in registers, and call `addTo`.
class TileEpilogue {
 public:
  /// Does nothing.
  TileEpilogue();
  /// Absorbs the followers of `result`, whose axes lie in `order`, outermost first.
  TileEpilogue(const Value& result, const Ints& order, const Lowering& lowering, const CpuContext& context,
               const ActivationParams& own = {});
  TileEpilogue(TileEpilogue&&) noexcept;
  TileEpilogue& operator=(TileEpilogue&&) noexcept;
  ~TileEpilogue();

  /// Each of these removes the first instruction if it is of that kind, and nothing else reads what it replaces.
  /// A constant that is added: one value per column. Empty if there is none.
  std::vector<float> takeBias();
  /// A computed value of the result's shape that is added. The kernel lists it among its inputs itself.
  const Value* takeResidual();
  /// Relu or Clip. NaN must stay NaN.
  std::optional<Clamp> takeClamp();

  /// Whether `apply` has nothing left to do.
  bool empty() const;
  /// What the step writes in place of the result.
  const Value& output() const;
  /// Appends the absorbed nodes, and the inputs that `apply` reads. The step's own nodes must be listed already.
  void addTo(Step& step, const Lowering& lowering);

  /// `inputs` are all of the step's.
  void prepare(std::span<const Binding> inputs);
  /// In place, on a tile of any size. Threads may call it at the same time.
  void apply(const Tile& tile) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxfold::cpu
