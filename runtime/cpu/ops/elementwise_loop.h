#pragma once

#include "runtime/cpu/ops/loop_nest.h"
#include "runtime/cpu/ops/operands.h"
#include "runtime/cpu/ops/program.h"
#include "runtime/cpu/ops/tile_epilogue.h"

namespace onnxfold::cpu {

/// Runs a program over a shape that is seen as a matrix. It goes block by block, each small enough that all of the
/// program's passes over it stay in the L1 cache.
class ElementwiseLoop {
 public:
  /// Appends the values that the program reads to the step's inputs. With `inPlace`, term 0 and the result are the
  /// tile that `run` is given.
  ElementwiseLoop(Program program, Shape shape, Ints order, bool inPlace, Isa isa, const Lowering& lowering,
                  Step& step);

  /// `output` is null in place, where the columns are the innermost axis. Else they span as many axes as they can.
  void prepare(std::span<const Binding> inputs, const Binding* output);
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  size_t passes() const { return passes_.size(); }
  /// The tile's data and pitch are read only in place.
  void run(Tile tile) const;

 private:
  /// Where the elements of a term lie.
  struct Place {
    enum class Kind { Memory, Temporary, Tile };

    Kind kind = Kind::Memory;
    /// Among the step's inputs, or the temporaries. -1 for a constant and for the output.
    int index = -1;
    std::byte* data = nullptr;
    int64_t elementSize = sizeof(float);
    LoopNest rows;
    /// A row has one value.
    bool repeats = false;
    /// A constant of one element.
    bool isScalar = false;
    /// A constant's elements, in the loop's order. A single one is stored as BlockOperand wants it.
    Tensor constant;
  };
  struct Pass {
    BlockFunction function;
    int term;
  };
  struct Temporaries;

  void assignTemporaries(const std::vector<int>& reads, Isa isa);
  Ints bindMemory(int term, std::span<const Binding> inputs, const Binding* output);
  int64_t evenRowsFrom(int64_t row) const;
  BlockOperand locate(const Place& place, const Tile& block, Temporaries& temporaries) const;
  void runBlock(const Tile& block) const;

  Program program_;
  Shape shape_;
  Ints order_;
  /// One per term.
  std::vector<Place> places_;
  std::vector<int> inMemory_;
  std::vector<Pass> passes_;
  int64_t rows_ = 1, columns_ = 1;
  /// Whether whole rows without gaps may be taken as one long row, which fills the vectors however short they are.
  bool joinsRows_ = true;
};

/// A step that computes `result`, in the order in which the program's sources lie. It takes in a DequantizeLinear of
/// a source, and a QuantizeLinear of the result.
Step lowerElementwiseLoop(const Program& given, std::vector<const Node*> nodes, const Value& result,
                          const Lowering& lowering, const CpuContext& context);

}  // namespace onnxfold::cpu
