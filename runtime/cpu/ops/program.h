#pragma once

#include "runtime/cpu/kernels/elementwise_kernels.h"
#include "runtime/plan/elementwise_group.h"

namespace onnxfold::cpu {

/// An elementwise expression in the functions that the kernels have.
struct Program {
  /// A source, or a function of earlier terms.
  struct Term {
    bool isSource() const { return operands.empty(); }

    Function function = Function::Copy;
    std::vector<int> operands;
    float alpha = 0, beta = 0;
    ElementwiseGroup::Source source;
    ByteScales bytes = {};
  };

  Program() = default;
  /// The group's sources keep their numbers.
  explicit Program(const ElementwiseGroup& group);
  static bool hasInstruction(Op op);

  /// Each of these appends a term, makes it the result, and gives its number.
  int read(const Value& value);
  /// `tensor` is of type float.
  int constant(const Tensor& tensor);
  int apply(Function function, std::vector<int> operands, float alpha = 0, float beta = 0);
  /// An operator for which `hasInstruction` holds.
  int apply(Op op, std::vector<int> operands, float alpha = 0, float beta = 0);

  /// The value of a constant with one element.
  std::optional<float> scalarAt(int term) const;
  /// How often each term is read on the way to the result, which itself counts as read once.
  std::vector<int> readCounts() const;
  /// Makes all readers of a term read an earlier one.
  void redirect(int from, int to);
  /// Lets `replace` append terms that stand for a source, and give the last one's number. Nothing keeps the source.
  void replaceSources(const std::function<std::optional<int>(Program&, const Value&)>& replace);
  /// Replaces written-out activations, and joins neighbours that one pass can do.
  void fuse();

  std::vector<Term> terms;
  int result = 0;
};

}  // namespace onnxfold::cpu
