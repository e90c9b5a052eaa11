#include "tests/runtime/distort.h"

#include <cmath>

#include "core/base/checked.h"

namespace onnxfold {

ElementType anyType(Random& random) {
  constexpr ElementType kTypes[] = {ElementType::Int64,   ElementType::Float, ElementType::Bool, ElementType::Int4,
                                    ElementType::String,  ElementType::UInt8, ElementType::Int8, ElementType::Int32,
                                    ElementType::Float16, ElementType::Double};
  return kTypes[random.next() % std::size(kTypes)];
}

Tensor refilled(const Tensor& tensor, ElementType type, const Shape& shape, Random& random) {
  constexpr int64_t kIntegers[] = {0, 1, -1, 2, 3, -4, 9, INT64_MAX, INT64_MIN, int64_t{1} << 40};
  constexpr double kReals[] = {0, 1, -1, 0.5, 3, 1e30, -1e30, HUGE_VAL, NAN};
  if (type == ElementType::String) return Tensor::ofStrings(shape, std::vector<std::string>(elementCount(shape), "1"));
  Ints integers;
  std::vector<double> reals;
  for (int64_t i = 0; i < elementCount(shape); ++i) {
    const bool kept = i < tensor.size() && tensor.type() == type && random.chance(0.6);
    integers.push_back(kept ? tensor.intAt(i) : kIntegers[random.next() % std::size(kIntegers)]);
    reals.push_back(kept ? tensor.doubleAt(i) : kReals[random.next() % std::size(kReals)]);
  }
  return isFloating(type) ? Tensor::ofDoubles(type, shape, reals) : Tensor::ofInts(type, shape, integers);
}

Tensor distort(const Tensor& tensor, Random& random) {
  Shape shape = tensor.shape();
  ElementType type = tensor.type();
  switch (random.between(0, 5)) {
    case 0: shape.insert(shape.begin() + random.between(0, tensor.rank()), random.between(0, 2)); break;
    case 1: shape.resize(random.between(0, tensor.rank())); break;
    case 2:
      if (!shape.empty()) shape[random.between(0, tensor.rank() - 1)] = random.between(0, 4);
      break;
    case 3: type = anyType(random); break;
  }
  return refilled(tensor, type, shape, random);
}

}  // namespace onnxfold
