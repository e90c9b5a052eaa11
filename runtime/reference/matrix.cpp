#include <algorithm>
#include <cmath>

#include "core/ops/math_params.h"
#include "runtime/reference/call.h"
#include "runtime/reference/moves.h"
#include "runtime/reference/numerics.h"

namespace onnxfold::reference {
namespace {

/// A tile of fixed size, which the compiler keeps in vector registers. Each sum runs in the order of the depth.
template <int Rows, int Columns>
void multiplyTile(const double* a, int64_t aPitch, const double* b, int64_t bPitch, double* c, int64_t cPitch,
                  int64_t depth) {
  double sums[Rows][Columns];
  for (int i = 0; i < Rows; ++i) std::copy_n(c + i * cPitch, Columns, sums[i]);
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < Columns; ++j) sums[i][j] += a[i * aPitch + k] * b[k * bPitch + j];
    }
  }
  for (int i = 0; i < Rows; ++i) std::copy_n(sums[i], Columns, c + i * cPitch);
}

template <int Rows>
void multiplyRows(const double* a, int64_t aPitch, const double* b, int64_t columns, double* c, int64_t cPitch,
                  int64_t depth) {
  int64_t j = 0;
  for (; j + 4 <= columns; j += 4) multiplyTile<Rows, 4>(a, aPitch, b + j, columns, c + j, cPitch, depth);
  for (; j < columns; ++j) multiplyTile<Rows, 1>(a, aPitch, b + j, columns, c + j, cPitch, depth);
}

void multiplyIntegers(const int64_t* a, const int64_t* b, int64_t* c, int64_t rows, int64_t depth, int64_t columns,
                      int64_t pitch) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) {
        c[i * pitch + j] = wrappingAdd(c[i * pitch + j], wrappingMul(a[i * depth + k], b[k * columns + j]));
      }
    }
  }
}

/// Both have rank 2 or more.
template <class T>
Tensor batchedProduct(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.dim(-2), depth = a.dim(-1), columns = b.dim(-1);
  require(b.dim(-2) == depth, "matrices of the shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied");
  const Shape aBatch = subShape(a.shape(), 0, a.rank() - 2), bBatch = subShape(b.shape(), 0, b.rank() - 2);
  const Shape batch = broadcastShape(aBatch, bBatch);
  Array<T> result = Array<T>::filled(joined(batch, {rows, columns}));
  if (result.size() == 0) return result.release();
  const Array<T> left(a), right(b);
  const Integers aIndex(expand(offsetsOf(aBatch), batch)), bIndex(expand(offsetsOf(bBatch), batch));
  for (int64_t i = 0; i < aIndex.size(); ++i) {
    const T *aMatrix = left.data() + aIndex[i] * rows * depth, *bMatrix = right.data() + bIndex[i] * depth * columns;
    if constexpr (std::is_same_v<T, double>) {
      multiplyAdd(aMatrix, bMatrix, result.data() + i * rows * columns, rows, depth, columns, columns);
    } else {
      multiplyIntegers(aMatrix, bMatrix, result.data() + i * rows * columns, rows, depth, columns, columns);
    }
  }
  return result.release();
}

/// FusedMatMul's transBatch: the first axis holds the rows.
Tensor rowsLastIf(bool move, const Tensor& x) {
  if (!move) return x;
  requireMinimumRank(x, 3);
  Ints perm = offsetsOf({x.rank()}).toInts();
  std::rotate(perm.begin(), perm.begin() + 1, perm.end() - 1);
  return permute(x, perm);
}

void matMul(Call& call) {
  requireSameType(call.input(0), call.input(1));
  call.give(castTo(matrixProduct(call.input(0), call.input(1)), call.input(0).type()));
}

void fusedMatMul(Call& call) {
  const auto params = call.params<FusedMatMulParams>();
  const Tensor product = matrixProduct(transposedIf(params.transA, rowsLastIf(params.transBatchA, call.input(0))),
                                       transposedIf(params.transB, rowsLastIf(params.transBatchB, call.input(1))));
  call.give(activate({Op::Mul, params.alpha, 0}, product, call.input(0).type()));
}

void gemm(Call& call) {
  const auto params = call.params<GemmParams>();
  const Tensor &a = call.node().opset() >= 29 ? call.input(0) : call.inputOfRank(0, 2), &b = call.inputOfRank(1, 2);
  requireSameType(a, b);
  Tensor result = matrixProduct(transposedIf(params.transA, a), transposedIf(params.transB, b));
  const Tensor addend = params.beta != 0 ? fitting(call.inputOr(2, 0), result.shape()) : zeroOf(result.type());
  if (isIntegral(a.type()) && params.alpha == 1 && params.beta == 1) {
    return call.give(castTo(arithmetic(Op::Add, result, castTo(addend, result.type())), a.type()));
  }
  const auto combine = [&](double product, double c) { return params.alpha * product + params.beta * c; };
  call.give(activate(params.activation, mapElements(ElementType::Double, combine, result, addend), a.type()));
}

/// Gaussian elimination with partial pivoting, in place.
double determinantOf(double* matrix, int64_t size) {
  double result = 1;
  for (int64_t k = 0; k < size; ++k) {
    double *top = matrix + k * size, *pivot = top;
    for (double* row = top; row < matrix + size * size; row += size) {
      if (std::abs(row[k]) > std::abs(pivot[k])) pivot = row;
    }
    if (pivot != top) {
      std::swap_ranges(top, top + size, pivot);
      result = -result;
    }
    if (top[k] == 0) return 0;
    result *= top[k];
    for (double* row = top + size; row < matrix + size * size; row += size) {
      const double factor = row[k] / top[k];
      for (int64_t j = k; j < size; ++j) row[j] -= factor * top[j];
    }
  }
  return result;
}

void determinant(Call& call) {
  const Tensor& x = call.input(0);
  const int64_t size = x.dim(-1);
  require(x.dim(-2) == size, "matrices of the shape ", x.shape(), " are not square");
  const Reals matrices(x), result = Reals::filled(subShape(x.shape(), 0, x.rank() - 2));
  for (int64_t i = 0; i < result.size(); ++i) result[i] = determinantOf(matrices.data() + i * size * size, size);
  call.give(result.to(x.type()));
}

}  // namespace

void multiplyAdd(const double* a, const double* b, double* c, int64_t rows, int64_t depth, int64_t columns,
                 int64_t pitch) {
  // So few rows of b are read at a time that the cache holds a line of each.
  constexpr int64_t kDepthBlock = 32;
  for (int64_t k = 0; k < depth; k += kDepthBlock) {
    const int64_t block = std::min(kDepthBlock, depth - k);
    int64_t i = 0;
    for (; i + 4 <= rows; i += 4)
      multiplyRows<4>(a + i * depth + k, depth, b + k * columns, columns, c + i * pitch, pitch, block);
    for (; i < rows; ++i)
      multiplyRows<1>(a + i * depth + k, depth, b + k * columns, columns, c + i * pitch, pitch, block);
  }
}

Tensor matrixProduct(const Tensor& a, const Tensor& b) {
  requireMinimumRank(a, 1);
  requireMinimumRank(b, 1);
  const Tensor left = a.rank() == 1 ? a.reshaped({1, a.size()}) : a;
  const Tensor right = b.rank() == 1 ? b.reshaped({b.size(), 1}) : b;
  const Tensor product =
      isIntegral(a.type()) ? batchedProduct<int64_t>(left, right) : batchedProduct<double>(left, right);
  Shape shape = product.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return product.reshaped(std::move(shape));
}

Tensor transposedIf(bool transpose, const Tensor& matrices) {
  if (!transpose || matrices.rank() < 2) return matrices;
  Ints perm = offsetsOf({matrices.rank()}).toInts();
  std::swap(perm[perm.size() - 2], perm.back());
  return permute(matrices, perm);
}

void addMatrixKernels(KernelTable& table) {
  table.add({Op::MatMul}, matMul);
  table.add({Op::FusedMatMul}, fusedMatMul);
  table.add({Op::Gemm, Op::FusedGemm}, gemm);
  table.add({Op::Det}, determinant);
}

}  // namespace onnxfold::reference
