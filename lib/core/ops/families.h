#pragma once

#include <array>
#include <initializer_list>

#include "core/ops/axis_use.h"
#include "core/ops/op_info.h"

namespace onnxfold {

/// The entries of all operators. Each family of operators adds its own, and op_info.cpp calls each family once.
class OpTable {
 public:
  /// Gives the entry, for its rarer fields.
  OpInfo& add(Op op, const OpInfo& info) { return entries_[static_cast<size_t>(op)] = info; }
  void add(std::initializer_list<Op> ops, const OpInfo& info) {
    for (const Op op : ops) add(op, info);
  }
  const OpInfo& operator[](Op op) const { return entries_[static_cast<size_t>(op)]; }

 private:
  std::array<OpInfo, static_cast<size_t>(Op::Count)> entries_;
};

void addElementwiseOps(OpTable& table);
void addReshapingOps(OpTable& table);
void addMovingOps(OpTable& table);
void addIndexingOps(OpTable& table);
void addReducingOps(OpTable& table);
void addWindowOps(OpTable& table);
void addMatrixOps(OpTable& table);
void addLayerOps(OpTable& table);
void addContainerOps(OpTable& table);
void addMicrosoftOps(OpTable& table);
void addMlOps(OpTable& table);
/// Those that few models have: signals, text, losses, sampling, detection.
void addRareOps(OpTable& table);

}  // namespace onnxfold
