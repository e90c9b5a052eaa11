#pragma once

#include "core/ops/op_view.h"

/// Parameters of the operators that run subgraphs or handle sequences.
namespace onnxfold {

/// If.
struct BranchParams {
  static std::optional<BranchParams> read(const OpView& view);
  static void write(NodeDraft& draft, GraphPtr whenTrue, GraphPtr whenFalse);

  const Graph* whenTrue = nullptr;
  const Graph* whenFalse = nullptr;
};

/// The body reads (trip, condition, carried…) and gives (condition, carried…, stacked…).
struct LoopParams {
  static std::optional<LoopParams> read(const OpView& view);
  /// Throws Unsupported for a Loop that carries nothing, below opset 11.
  static void write(NodeDraft& draft, GraphPtr body);
  /// The trip number (0) or the condition (1), as a scalar unless the body declares it with rank 1.
  Tensor counterInput(size_t index, ElementType type, int64_t value) const;

  const Graph* body = nullptr;
  size_t carried = 0;
};

/// The body reads (states…, one slice of each scanned input) and gives (states…, one slice of each scanned output).
struct ScanParams {
  static std::optional<ScanParams> read(const OpView& view);

  struct Walk {
    /// As written: it may count from the end.
    int64_t axis = 0;
    bool reverse = false;
  };

  const Graph* body = nullptr;
  size_t states = 0;
  std::vector<Walk> inputs, outputs;
  /// Opset 8: input 0 lists lengths, and all else has a batch axis in front.
  bool batched = false;
};

struct SequenceMapParams {
  static std::optional<SequenceMapParams> read(const OpView& view);

  const Graph* body = nullptr;
};

/// SequenceEmpty, SplitToSequence and ConcatFromSequence.
struct SequenceParams {
  static std::optional<SequenceParams> read(const OpView& view);

  ElementType type = ElementType::Float;
  /// As written: it may count from the end.
  int64_t axis = 0;
  bool keepDims = true, newAxis = false;
};

}  // namespace onnxfold
